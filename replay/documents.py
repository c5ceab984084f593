"""The versioned JSON files that lie in a user's repository."""

import codecs
from pathlib import Path
from typing import TypeVar

import msgspec

from replaygate.schemas.errors import UserError

T = TypeVar("T")


def as_committed(path: Path) -> bytes:
    """Without what git or an editor adds on Windows."""
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n") if b"\r" in content else content  # One byte is found far sooner than two.


def for_review(record: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def write_json(path: Path, record: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_bytes(for_review(record))
    draft.replace(path)


def read_json(path: Path, record: type[T], newest_format: int) -> T:
    try:
        document = msgspec.json.decode(as_committed(path), type=dict)
        if msgspec.convert(document.get("format"), int) > newest_format:
            raise UserError(f"{path} has format {document['format']}; upgrade replaygate to read it.")
        return msgspec.convert(document, record)
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}); restore it from version control.") from None
