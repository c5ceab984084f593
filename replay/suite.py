"""A suite on disk: one file per case under `gate/` and `held-out/`, each hashed in `manifest.json`."""

import codecs
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from replaygate.schemas.case import Case, case_from_json, case_to_json
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import content_hash

T = TypeVar("T")
SetName = Literal["gate", "held-out"]

FORMAT = 1
MANIFEST_FILE = "manifest.json"


class SuiteManifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    seed: int
    where: str
    coverage: dict[str, tuple[int, int]]
    """For each kind of conversation: how many the traffic had, and how many the gate set has."""
    files: dict[str, str] = msgspec.field(default_factory=dict)
    """The SHA-256 of each case file."""


@dataclass(frozen=True)
class Suite:
    folder: Path
    manifest: SuiteManifest

    @property
    def hash(self) -> str:
        """Of the gate set alone, so that the held-out set can grow under one baseline."""
        return content_hash({name: digest for name, digest in self.manifest.files.items() if name.startswith("gate/")})

    def cases(self, which: SetName = "gate") -> list[Case]:
        """Refuses if any file of the set differs from the manifest."""
        listed = {name: digest for name, digest in self.manifest.files.items() if name.startswith(f"{which}/")}
        contents = {f"{which}/{path.name}": as_committed(path) for path in (self.folder / which).glob("*.json")}
        for name in sorted(listed.keys() | contents.keys()):
            if name not in contents or listed.get(name) != hashlib.sha256(contents[name]).hexdigest():
                raise UserError(f"{self.folder / name} does not match the manifest; restore it, or freeze again.")
        return [case_from_json(contents[name]) for name in sorted(listed)]


def write_suite(folder: Path, manifest: SuiteManifest, sets: Mapping[SetName, Sequence[Case]]) -> Suite:
    contents = {f"{which}/{case.id}.json": case_to_json(case) for which, cases in sets.items() for case in cases}
    for which in sets:
        (folder / which).mkdir(parents=True, exist_ok=True)
        for old in (folder / which).glob("*.json"):
            old.unlink()
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    manifest.files = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(contents.items())}
    write_json(folder / MANIFEST_FILE, manifest)
    return Suite(folder, manifest)


def open_suite(folder: Path) -> Suite:
    if not (folder / MANIFEST_FILE).exists():
        raise UserError(f"There is no suite in {folder}; make one with `replaygate freeze`.")
    return Suite(folder, read_json(folder / MANIFEST_FILE, SuiteManifest, FORMAT))


def as_committed(path: Path) -> bytes:
    """Without what git or an editor adds on Windows."""
    return path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def read_json(path: Path, record: type[T], newest_format: int) -> T:
    try:
        document = msgspec.json.decode(as_committed(path), type=dict)
        if msgspec.convert(document.get("format"), int) > newest_format:
            raise UserError(f"{path} has format {document['format']}; upgrade replaygate to read it.")
        return msgspec.convert(document, record)
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}); restore it from version control.") from None


def write_json(path: Path, record: object) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")
