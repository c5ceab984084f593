"""A store's files in an S3-compatible bucket."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore import exceptions
from obstore.store import S3Store

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.ranges import Blocks, RangedFile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_URL = re.compile(r"s3://(?P<bucket>[\w.-]+)(?:/+(?P<prefix>.*?))?/*", re.IGNORECASE)
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
_VENDOR_FILE = Path("/sys/devices/virtual/dmi/id/sys_vendor")
_WRITER = "writer"
# A blip is ridden out here. A longer outage is reported in seconds, and a receiver tries again from its journal.
_RETRIES: Any = {
    "max_retries": 5,
    "retry_timeout": timedelta(seconds=20),
    "backoff": {"init_backoff": timedelta(milliseconds=100), "max_backoff": timedelta(seconds=2), "base": 2},
}
_LOOKUP_BLOCK_BYTES = 256 << 10


class S3Files:
    def __init__(self, url: str) -> None:
        if not (parts := _URL.fullmatch(url)):
            raise UserError("The store's URL is malformed; write it as s3://BUCKET/PREFIX, with no credentials in it.")
        self.folder: Path | None = None
        self.location = f"s3://{parts['bucket']}/{parts['prefix'] or ''}".rstrip("/")
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or ""
        if endpoint and not re.fullmatch(r"https?://[^\s/]+\S*", endpoint):
            raise UserError("AWS_ENDPOINT_URL is not a URL; write it as https://HOST:PORT.")
        if not any(map(os.environ.get, _CREDENTIALS)) and not _has_instance_role(endpoint):
            raise UserError(
                f"There are no credentials for {self.location}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "
                "(`aws configure export-credentials --format env` prints a profile's)."
            )
        options: Any = {"allow_http": endpoint.startswith("http://"), "timeout": "5m", "read_timeout": "30s"}
        try:
            self._bucket = S3Store(
                parts["bucket"], prefix=parts["prefix"] or None, client_options=options, retry_config=_RETRIES
            )
        except (exceptions.BaseError, ValueError) as error:
            raise UserError(f"{self.location} cannot be opened: {_cause(error)}; mend the URL or AWS_*.") from None

    def read(self, name: str) -> bytes:
        with self._reaching(name):
            return bytes(self._bucket.get(name).bytes())

    def read_range(self, name: str, start: int, end: int) -> tuple[bytes, int]:
        """The bytes, and the size of the whole file."""
        with self._reaching(name):
            reply = self._bucket.get(name, options={"range": (start, end)})
            size = reply.meta["size"]
            return bytes(reply.bytes()), size

    def open(self, name: str) -> RangedFile:
        return RangedFile(Blocks(self.read_range, _LOOKUP_BLOCK_BYTES, kept=8), name)

    def write(self, name: str, content: bytes) -> None:
        with self._reaching(name):
            self._bucket.put(name, content, use_multipart=False)

    def create(self, name: str, content: bytes) -> bool:
        """When a reply is lost, the client's retry finds its own file in the way. A mark on the file tells whose."""
        mark = uuid.uuid4().hex
        with self._reaching(name):
            try:
                self._bucket.put(name, content, mode="create", attributes={_WRITER: mark})
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                with suppress(FileNotFoundError, exceptions.NotFoundError):
                    return self._bucket.get(name, options={"head": True}).attributes.get(_WRITER) == mark
                raise TimeoutError(errno.ETIMEDOUT, "A write's outcome is unknown", self._url(name)) from None
        return True

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._reaching(name):
            self._bucket.delete(name)

    def names(self, prefix: str) -> dict[str, float]:
        with self._reaching(prefix):
            listed = self._bucket.list(prefix or None, chunk_size=1000).collect()
        return {file["path"]: file["last_modified"].timestamp() for file in listed}

    def attach(self, connection: "DuckDBPyConnection") -> str:
        from replaygate.schemas.store.scanning import attach

        return attach(connection, self.read_range)

    def _url(self, name: str) -> str:
        return f"{self.location}/{name}"

    @contextmanager
    def _reaching(self, name: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            if "NoSuchBucket" in str(error):
                raise OSError(errno.ENXIO, "The bucket does not exist", self.location) from None
            if isinstance(error, FileNotFoundError | exceptions.NotFoundError):
                raise FileNotFoundError(errno.ENOENT, "No such file", self._url(name)) from None
            raise OSError(errno.EIO, f"The object store failed: {_cause(error)}", self._url(name)) from None


def _has_instance_role(endpoint: str) -> bool:
    """Only then can instance metadata help. Elsewhere, asking it wastes seconds and ends in a puzzling error."""
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true" or os.environ.get("AWS_PROFILE"):
        return False
    if os.environ.get("AWS_METADATA_ENDPOINT"):
        return True
    if endpoint and ".amazonaws.com" not in endpoint:
        return False
    return _VENDOR_FILE.exists() and _VENDOR_FILE.read_text().startswith("Amazon EC2")


def _cause(error: Exception) -> str:
    """One line, of the pages that the client reports."""
    text = str(error)
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"it answered {code[1]}"
    if "without LOCATION" in text:
        return "the bucket is in another region than AWS_REGION"
    if status := re.search(r"status code: (\d+[\w ]*)", text):
        return f"it answered {status[1]}"
    if "error sending request" in text:
        return "it cannot be reached"
    return text.partition("\n")[0]
