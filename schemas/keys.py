"""The key file, and the store's data key that it wraps."""

import base64
import fcntl
import glob
import hmac
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import click
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import write_durably

KEY_BYTES = 32
_NONCE_BYTES = 12


class Cipher:
    """AES-256-GCM with a random nonce. `open` raises InvalidTag for another key or altered bytes."""

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plain, None)

    def open(self, sealed: bytes) -> bytes:
        return self._aes.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)


class Keys:
    """One key for each use. The data key's first half makes tokens, and its second half encrypts."""

    def __init__(self, data_key: bytes) -> None:
        self.data_key = data_key
        self.token = data_key[:KEY_BYTES]
        self.vault = Cipher(hmac.digest(data_key[KEY_BYTES:], b"vault", "sha256"))
        self.journal = Cipher(hmac.digest(data_key[KEY_BYTES:], b"journal", "sha256"))


def key_path() -> Path:
    return Path(os.environ.get("REPLAYGATE_KEY_FILE") or Path(click.get_app_dir("replaygate")) / "key")


def new_wrapped_key(path: Path) -> bytes:
    """A data key for a new store, sealed with the key file, which is created if there is none."""
    if not path.exists():
        write_durably(path, _new_key_file(), replace=False, mode=0o600)
    key = read_key(path)
    # The token key is derived, so that a store rebuilt with this key file gives the tokens that suites hold.
    return Cipher(key).seal(hmac.digest(key, b"token", "sha256") + os.urandom(KEY_BYTES))


def unwrap(wrapped: bytes, path: Path) -> Keys:
    """A store that shares the key file with a rotated one, or whose rotation was cut off, needs a retired key."""
    for candidate in (path, *sorted(path.parent.glob(f"{glob.escape(path.name)}.retired-*"))):
        with suppress(InvalidTag, ValueError):
            return Keys(Cipher(read_key(candidate)).open(wrapped))
    raise UserError(f"{path} is not this store's key; point REPLAYGATE_KEY_FILE at its own.")


@contextmanager
def rotating(keys: Keys, path: Path) -> Iterator[tuple[bytes, Path]]:
    """Retire the key and make a new one; yield the data key as that wraps it, and where the old key is.

    The old key is safe before the new one replaces it, so the store opens whenever this is cut off.
    """
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        retired = path.with_name(f"{path.name}.retired-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
        write_durably(retired, path.read_bytes(), replace=False, mode=0o600)
        write_durably(path.resolve(), _new_key_file(), mode=0o600)
        yield Cipher(read_key(path)).seal(keys.data_key), retired


def _new_key_file() -> bytes:
    return base64.b64encode(os.urandom(KEY_BYTES)) + b"\n"


def read_key(path: Path) -> bytes:
    try:
        key = base64.b64decode(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise UserError(f"There is no key at {path}; point REPLAYGATE_KEY_FILE at the store's key.") from None
    except ValueError:
        key = b""
    if len(key) != KEY_BYTES:
        raise UserError(f"{path} is not a key file; a key is {KEY_BYTES} random bytes in base64.")
    return key
