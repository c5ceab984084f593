"""Compiles hyperscan databases, and keeps them in the user's cache: compiling takes longer than most commands."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from replaygate.schemas.caches import cache_folder
from replaygate.schemas.jsontext import content_hash

if TYPE_CHECKING:
    from hyperscan import Database


def database_of(rows: Sequence[tuple[bytes, int, int]], literal: bool) -> "Database":
    """Each row is an expression, its number and its flags."""
    import hyperscan

    path = cache_folder() / f"triggers-{content_hash([literal, rows])}.hs"
    # Hyperscan refuses a file that is damaged or half written, or was made by another version or processor.
    with suppress(OSError, hyperscan.error):
        database = hyperscan.loadb(path.read_bytes(), hyperscan.HS_MODE_BLOCK)
        database.scratch = hyperscan.Scratch(database)
        return database
    database, (expressions, numbers, flags) = hyperscan.Database(), map(list, zip(*rows, strict=True))
    database.compile(expressions=expressions, ids=numbers, flags=flags, literal=literal)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.write_bytes(hyperscan.dumpb(database))
    return database
