"""A folder and a bucket keep the same promises."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from replaygate.schemas.errors import UserError
from replaygate.schemas.store import s3
from replaygate.schemas.store.files import files_at
from replaygate.schemas.store.ranges import Blocks, RangedFile


@pytest.fixture(params=["folder", "bucket"])
def files(request, project):
    return request.getfixturevalue("bucket").files if request.param == "bucket" else files_at(str(project / "store"))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(s3._RETRIES, "max_retries", 1)


def test_files_are_written_listed_and_deleted(files):
    for name in ("runs/day=2025-01-01/a.parquet", "runs/b", "runs-more/c"):
        files.write(name, b"old")
    files.write("runs/b", b"new")
    assert files.read("runs/b") == b"new"
    assert set(files.names("runs")) == {"runs/day=2025-01-01/a.parquet", "runs/b"}
    assert len(files.names("")) == 3
    assert abs(files.names("runs")["runs/b"] - time.time()) < 60
    files.delete("runs/b")
    files.delete("runs/b")
    assert files.names("nothing") == {}
    with pytest.raises(FileNotFoundError):
        files.read("runs/b")


def test_exactly_one_creator_wins_even_with_equal_content(files):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: files.create("once", b"same"), range(8))) == [False] * 7 + [True]


def test_a_listing_goes_past_a_thousand_files(bucket):
    names = {f"runs/{number:04}" for number in range(1005)}
    for name in names:
        bucket.forward("PUT", f"/{bucket.name}/agents/shop/{name}", b"x")
    assert set(bucket.files.names("runs")) == names
    assert any("continuation-token" in path for _, path in bucket.requests)


@pytest.mark.parametrize(("taken", "content"), [(False, b"mine"), (True, b"theirs")])
def test_a_lost_reply_does_not_change_who_won(bucket, taken, content):
    if taken:
        assert bucket.files.create("once", b"theirs")
    faults = iter(["lose reply"])
    bucket.fault = lambda method, path: next(faults, None)
    assert bucket.files.create("once", b"mine") is not taken
    assert bucket.files.read("once") == content


def test_an_outage_is_an_error_and_never_an_empty_or_missing_answer(bucket, impatient):
    files = bucket.files
    bucket.fault = lambda method, path: "refuse"
    for call in (files.read, files.open, files.names, files.delete, lambda name: files.create(name, b"")):
        with pytest.raises(OSError, match="it answered 503") as caught:
            call("runs")
        assert not isinstance(caught.value, FileNotFoundError)


def test_a_service_that_ignores_the_condition_is_refused(bucket, cli, shop_file):
    if os.environ.get("REPLAYGATE_TEST_S3"):
        pytest.skip("another server may check the signature, which covers the condition")
    bucket.fault = lambda method, path: "ignore condition"
    assert "If-None-Match" in cli("import", shop_file, status=2).stderr


def test_without_credentials_nothing_is_asked_of_anyone(bucket, cli, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "set AWS_ACCESS_KEY_ID" in cli("runs", status=2).stderr
    assert bucket.requests == []


@pytest.mark.parametrize(
    ("vendor", "endpoint", "expected"),
    [("Amazon EC2\n", "", True), ("Amazon EC2\n", "http://127.0.0.1:9000", False), ("LENOVO\n", "", False)],
)
def test_instance_metadata_is_left_to_amazons_machines_and_buckets(project, monkeypatch, vendor, endpoint, expected):
    for name in ("AWS_EC2_METADATA_DISABLED", "AWS_METADATA_ENDPOINT", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(s3, "_VENDOR_FILE", project / "vendor")
    (project / "vendor").write_text(vendor)
    assert s3._has_instance_role(endpoint) is expected


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("s3://no-such-bucket/x", "The bucket does not exist"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3://me:hunter2@bucket/x", "no credentials in it"),
        ("s3://bucket/a//b", "cannot be opened"),
        ("gs://bucket/x", "AWS_ENDPOINT_URL"),
        (" ", "is empty"),
    ],
)
def test_a_wrong_location_gets_one_line(bucket, cli, shop_file, location, cause):
    [line] = cli("import", shop_file, "--store", location, status=2).stderr.splitlines()
    assert cause in line
    assert "hunter2" not in line


def test_an_endpoint_without_a_scheme_is_refused(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:9")
    with pytest.raises(UserError, match="AWS_ENDPOINT_URL is not a URL"):
        files_at(bucket.url)


def test_any_range_of_a_remote_file_reads_as_its_bytes():
    dice = random.Random(1)
    for size in (1, 15, 16, 17, 200):
        content = dice.randbytes(size)
        file = RangedFile(Blocks(lambda _, start, end, c=content: (c[start:end], len(c)), 16, kept=2), "file")
        for _ in range(200):
            start, length = dice.randrange(size + 3), dice.randrange(70)
            file.seek(start)
            assert file.read(length) == content[start : start + length]
