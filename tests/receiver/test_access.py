import base64
import http.client
import ipaddress
import socket
import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from replaygate.ingest.receiver.access import Access, Address, Tls
from replaygate.ingest.receiver.intake import Intake
from support.otlp import chat, request
from support.receiver import count, eventually, receiver_process, receiving

ANY_PORTS = "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"


def certificate(name):
    """Self-signed, so it is its own authority. Gives the paths of the certificate and the key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem, paths = serialization.Encoding.PEM, (Path(f"{name}.crt"), Path(f"{name}.key"))
    paths[0].write_bytes(builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return paths


def test_tokens_guard_both_transports_but_not_health(cli):
    Path("tokens").write_bytes(b"\xef\xbb\xbfold-token\r\n\r\nnew-token \r\n")
    langfuse = "Basic " + base64.b64encode(b"any-public-key:new-token").decode()
    with receiver_process("--token-file", "tokens") as receiver:
        for header in ("", "Bearer", "Bearer wrong", "old-token", "Other old-token", "Basic !", "Bearer old-tok"):
            assert receiver.post(request(chat(9)), authorization=header).status == 401
            with pytest.raises(grpc.RpcError) as refused:
                receiver.call(request(chat(9)), metadata=[("authorization", header)])
            assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
        assert receiver.post(request(chat(9)), authorization="Bearer é").status == 401
        receiver.call(request(chat(1)), metadata=[("authorization", "Bearer old-token")])
        receiver.post(request(chat(2)), authorization="bearer new-token")
        receiver.post(request(chat(3)), "/api/public/otel/v1/traces", authorization=langfuse)
        assert receiver.get("/healthz").status == 200
    assert count(cli, "runs") == 3


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_on_both_transports(cli, mutual):
    server, client, stranger = map(certificate, ("server", "client", "stranger"))

    def by_http(number, identity):
        context = ssl.create_default_context(cafile=server[0])
        if identity:
            context.load_cert_chain(*identity)
        with closing(http.client.HTTPSConnection(receiver.http, context=context)) as connection:
            connection.request("POST", "/v1/traces", request(chat(number)), {"content-type": "application/x-protobuf"})
            connection.getresponse()

    def by_grpc(number, identity):
        pair = [path.read_bytes() for path in reversed(identity)]
        receiver.call(request(chat(number)), credentials=grpc.ssl_channel_credentials(server[0].read_bytes(), *pair))

    with receiving(Access(tls=Tls(*server, client[0] if mutual else None))) as receiver:
        for number, send in enumerate((by_http, by_grpc), 1):
            send(number, client if mutual else ())
            for identity in ((), stranger) if mutual else ():
                with pytest.raises((OSError, grpc.RpcError)):
                    send(9, identity)
        for send_in_clear in (receiver.post, receiver.call):
            with pytest.raises((OSError, grpc.RpcError)):
                send_in_clear(request(chat(9)))
    assert count(cli, "runs") == 2


def test_a_bad_set_up_is_one_line_before_anything_listens(cli):
    server, other = certificate("server"), certificate("other")
    Path("empty").write_text("\n")
    for options, cause in [
        (["--grpc", "0.0.0.0:0"], "--allow-unauthenticated"),
        (["--http", "[::]:0", "--tls-cert", server[0], "--tls-key", server[1]], "--allow-unauthenticated"),
        (["--http", "4318"], "HOST:PORT"),
        (["--http", "http://127.0.0.1:4318"], "HOST:PORT"),
        (["--token-file", "empty"], "one token a line"),
        (["--tls-client-ca", server[0]], "both --tls-cert and --tls-key"),
        (["--tls-cert", server[0], "--tls-key", other[1]], "not a certificate and its key"),
        (["--tls-cert", server[0], "--tls-key", server[1], "--tls-client-ca", "empty"], "no certificate"),
    ]:
        error = cli("serve", *ANY_PORTS, *options, status=2).stderr
        assert cause in error and error.count("\n") == 1
    assert not Path("store").exists()


def test_authentication_or_consent_opens_other_addresses():
    for access in (Access(["token"]), Access(tls=Tls(Path(), Path(), Path())), Access(allow_unauthenticated=True)):
        assert access.check_exposure(Address.parse(":4317", "--grpc")) is None


def test_a_second_receiver_fails_clearly(cli):
    with receiving() as first:
        assert "Another receiver" in cli("serve", *ANY_PORTS, status=2).stderr
        by_name = first.grpc.replace("127.0.0.1", "localhost")
        for option, taken in (("--grpc", first.grpc), ("--grpc", by_name), ("--http", first.http)):
            error = cli("serve", *ANY_PORTS, option, taken, "--journal", "second", status=2).stderr
            assert f"Cannot listen on {taken}" in error and option in error
        assert first.post(request(chat(1))).status == 200
    with socket.create_server(("127.0.0.1", int(first.grpc.split(":")[1]))):
        assert count(cli, "runs") == 1


def test_grpc_health_follows_readiness(monkeypatch):
    with receiving() as receiver, grpc.insecure_channel(receiver.grpc) as channel:
        check = HealthStub(channel).Check
        assert check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
        monkeypatch.setattr(Intake, "trouble", lambda self: "trouble")
        eventually(lambda: check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING)
