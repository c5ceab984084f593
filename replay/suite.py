"""A suite on disk: one file per case under `gate/` and `held-out/`, each hashed in `manifest.json`."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import msgspec

from replaygate.replay.documents import as_committed, for_review, read_json, write_json
from replaygate.schemas.case import Case
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.packing import packed, unpacked

SetName = Literal["gate", "held-out"]

FORMAT = 1
MANIFEST_FILE = "manifest.json"
INCIDENT_SUFFIX = "-incident"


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

    @cached_property
    def hash(self) -> str:
        """Of the gate set alone, so that the held-out set can grow under one baseline."""
        return content_hash({name: digest for name, digest in self.manifest.files.items() if name.startswith("gate/")})

    @property
    def case_ids(self) -> list[str]:
        """Of both sets."""
        return [Path(name).stem for name in self.manifest.files]

    def cases(self, which: SetName = "gate") -> list[Case]:
        """Refuses if any file of either set differs from the manifest."""
        paths, listed, cases = self._paths(), self.manifest.files, []
        for name in sorted(listed.keys() | paths.keys()):
            if name not in paths or listed.get(name) != digest_of(content := as_committed(paths[name])):
                raise UserError(f"{self.folder / name} does not match the manifest; restore it, or freeze again.")
            if name.startswith(f"{which}/"):
                cases.append(self._case(name, content))
        return cases

    def incidents(self) -> list[Case]:
        """The promoted cases of both sets. Others are not read, so that a damaged suite can be frozen anew."""
        files = sorted(self.contents().items())
        return [self._case(name, content) for name, content in files if name.endswith(f"{INCIDENT_SUFFIX}.json")]

    def contents(self) -> dict[str, bytes]:
        return {name: as_committed(path) for name, path in self._paths().items()}

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write these case files, remove any that the manifest does not list, and write the manifest."""
        for name, content in contents.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
        for name in self._paths().keys() - self.manifest.files.keys():
            (self.folder / name).unlink()
        write_json(self.folder / MANIFEST_FILE, self.manifest)

    def with_files(self, contents: Mapping[str, bytes]) -> "Suite":
        files = self.manifest.files | {name: digest_of(content) for name, content in contents.items()}
        return Suite(self.folder, msgspec.structs.replace(self.manifest, files=dict(sorted(files.items()))))

    def _paths(self) -> dict[str, Path]:
        folders = {which: self.folder / which for which in get_args(SetName)}
        return {f"{which}/{path.name}": path for which, folder in folders.items() for path in folder.glob("*.json")}

    def _case(self, name: str, content: bytes) -> Case:
        try:
            return unpacked(msgspec.json.decode(content, type=dict), Case)
        except ValueError as error:
            raise UserError(f"{self.folder / name} is not a case ({error}); freeze again.") from None


def case_files(which: SetName, cases: Sequence[Case]) -> dict[str, bytes]:
    return {f"{which}/{case.id}.json": for_review(packed(case)) for case in cases}


def has_suite(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).exists()


def open_suite(folder: Path) -> Suite:
    if not has_suite(folder):
        raise UserError(f"There is no suite in {folder}; make one with `replaygate freeze`.")
    return Suite(folder, read_json(folder / MANIFEST_FILE, SuiteManifest, FORMAT))


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
