"""Brings common clients under the guard that act from native code, where no audit hook sees them."""

import os
import re
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from replaygate.replay.trajectory.guard import Guard, vet
from replaygate.replay.trajectory.hosts import address_of
from replaygate.replay.trajectory.imports import when_imported

_CURLOPT_URL = 10002
_SQL_WRITE = re.compile(r"\s*(insert|update|delete|replace|create|drop|alter)\b", re.IGNORECASE)


def install(guard: Guard) -> None:
    when_imported("uvloop", _use_asyncio)
    when_imported("sqlite3.dbapi2", _watch_sqlite)
    when_imported("grpc._channel", partial(_watch_grpc, guard))
    when_imported("grpc.aio._channel", partial(_watch_grpc, guard))
    when_imported("psycopg", partial(_watch_psycopg, guard))
    when_imported("psycopg2", partial(_watch_psycopg2, guard))
    when_imported("pycurl", partial(_watch_curl, guard))
    when_imported("curl_cffi.curl", partial(_watch_curl, guard))


def _preceded(function: Callable[..., Any], check: Callable[..., None]) -> Any:
    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return function(*args, **kwargs)

    return checked


def _use_asyncio(uvloop: Any) -> None:
    import asyncio

    uvloop.Loop = asyncio.SelectorEventLoop


def _watch_sqlite(sqlite: Any) -> None:
    connect = sqlite.connect

    def watched(*args: Any, **kwargs: Any) -> Any:
        connection = connect(*args, **kwargs)
        connection.set_trace_callback(lambda sql: vet("write to SQLite") if _SQL_WRITE.match(sql) else None)
        return connection

    sqlite.connect = watched


def _watch_grpc(guard: Guard, module: Any) -> None:
    """Calls are refused, and not channels: a client that is made at import connects only when it is used."""

    def remember(channel: Any, target: str, *args: Any, **kwargs: Any) -> None:
        channel.replaygate_target = target.rpartition("///")[2].removeprefix("dns:")

    def check(method: Any, *args: Any, **kwargs: Any) -> None:
        target = method.replaygate_target
        guard.check_address(*((target, None) if "/" in target else address_of(f"https://{target}")))

    def marking(make: Callable[..., Any]) -> Callable[..., Any]:
        def marked(channel: Any, *args: Any, **kwargs: Any) -> Any:
            method = make(channel, *args, **kwargs)
            kind, ways = type(method), ("__call__", "with_call", "future")
            own = {way: _preceded(getattr(kind, way), check) for way in ways if hasattr(kind, way)}
            method.__class__ = type(
                kind.__name__, (kind,), own | {"__slots__": (), "replaygate_target": channel.replaygate_target}
            )
            return method

        return marked

    module.Channel.__init__ = _preceded(module.Channel.__init__, remember)
    for shape in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
        setattr(module.Channel, shape, marking(getattr(module.Channel, shape)))


def _check_postgres(guard: Guard, given: dict[str, Any]) -> None:
    host = given.get("host") or given.get("hostaddr") or os.environ.get("PGHOST") or "localhost"
    guard.check_address(host, given.get("port") or os.environ.get("PGPORT") or 5432)


def _watch_psycopg(guard: Guard, psycopg: Any) -> None:
    def check(kind: type, conninfo: str = "", **given: Any) -> None:
        _check_postgres(guard, psycopg.conninfo.conninfo_to_dict(conninfo) | given)

    for kind in (psycopg.Connection, psycopg.AsyncConnection):
        kind.connect = classmethod(_preceded(kind.connect.__func__, check))
    psycopg.connect = psycopg.Connection.connect


def _watch_psycopg2(guard: Guard, psycopg2: Any) -> None:
    def check(dsn: str | None = None, *args: Any, **given: Any) -> None:
        _check_postgres(guard, psycopg2.extensions.parse_dsn(dsn or "") | given)

    psycopg2.connect = _preceded(psycopg2.connect, check)


def _watch_curl(guard: Guard, module: Any) -> None:
    def check(curl: Any, option: int, value: Any, *args: Any, **kwargs: Any) -> None:
        if option == _CURLOPT_URL:
            guard.check_address(*address_of(os.fsdecode(value)))

    module.Curl = type("Curl", (module.Curl,), {"setopt": _preceded(module.Curl.setopt, check)})
