"""Who may send, and where the receiver listens."""

import base64
import hmac
import ipaddress
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from replaygate.ingest.receiver.refusals import Reason, Refusal
from replaygate.schemas.errors import UserError


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    option: str

    @classmethod
    def parse(cls, text: str, option: str) -> "Address":
        host, colon, port = text.rpartition(":")
        if not colon or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise UserError(f"{option} {text} is not an address; write HOST:PORT, such as 127.0.0.1:4317.")
        return cls(host.strip("[]") or "0.0.0.0", int(port), option)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def resolved(self) -> list["Address"]:
        """IPv4 first."""
        try:
            found = socket.getaddrinfo(self.host, None)
        except (OSError, UnicodeError):
            raise self.unusable() from None
        return [replace(self, host=str(address[0])) for *_, address in sorted(found)]

    def is_loopback(self) -> bool:
        return all(ipaddress.ip_address(address.host).is_loopback for address in self.resolved())

    def unusable(self) -> UserError:
        return UserError(f"Cannot listen on {self}; free the port or choose another address with {self.option}.")


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    client_ca: Path | None = None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except ssl.SSLError:
            raise UserError(
                f"{self.certificate} and {self.key} are not a certificate and its key; give both in PEM, "
                "without a passphrase."
            ) from None
        if self.client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(self.client_ca)
            except ssl.SSLError:
                raise UserError(f"{self.client_ca} holds no certificate; give the clients' authority in PEM.") from None
        return context


@dataclass(frozen=True)
class Access:
    tokens: Sequence[str] = ()
    tls: Tls | None = None
    allow_unauthenticated: bool = False

    def check_exposure(self, address: Address) -> None:
        authenticated = self.tokens or (self.tls and self.tls.client_ca)
        if not (authenticated or self.allow_unauthenticated or address.is_loopback()):
            raise UserError(
                f"Anyone who reaches {address} could write to the store; pass --token-file or --tls-client-ca, "
                "or else --allow-unauthenticated."
            )

    def authenticate(self, authorization: str) -> None:
        if not self.tokens:
            return
        scheme, _, credentials = authorization.strip().partition(" ")
        given = credentials.strip().encode(errors="replace")
        if scheme.lower() == "basic":  # Langfuse's SDK can send nothing else; its secret key is the password.
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                given = b""
        matches = [hmac.compare_digest(given, token.encode()) for token in self.tokens]
        if scheme.lower() not in ("bearer", "basic") or not any(matches):
            raise Refusal(Reason.UNAUTHENTICATED, "send the header `Authorization: Bearer TOKEN` with a valid token")


def tokens_from(text: str, source: str) -> list[str]:
    """One a line, so that a new token can stand beside the old while senders change over."""
    tokens = [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    if not tokens or not all(token.isascii() and token.isprintable() and " " not in token for token in tokens):
        raise UserError(
            f"{source} must hold one token a line, in ASCII without spaces; `openssl rand -hex 32` makes one."
        )
    return tokens
