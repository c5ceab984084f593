"""Takes values from rows, by the names of their columns, or by the label that begins a row of two."""

import re
from collections.abc import Sequence

from replaygate.ingest.scrubbing.lookalikes import is_status
from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.ingest.scrubbing.roles import LAST_WORDS, words_of
from replaygate.ingest.scrubbing.scan import RoleOf, Scan
from replaygate.ingest.scrubbing.values import TAKERS
from replaygate.ingest.scrubbing.vocabulary import words

Cell = tuple[int, int]
Row = Sequence[Cell]

WITHOUT_CONTEXT = {"bare_name": "likely_name", "bare_id": "serial"}
_LONGEST_NAME = 60
_OF_GOODS = re.compile(r"(?i)price|\bqty|quantity")
_ABOUT_FIELDS = words("description type meaning purpose required format asc desc 1 -1 str string int")


def read_rows(scan: Scan, rows: Sequence[Row], is_headed: bool = True) -> None:
    """The first row names the columns. Unless `is_headed`, it may as well be the first of several pairs."""
    text, read_to, role_of = scan.text, scan.read_to, scan.role_of
    names = [text[start:end] for start, end in rows[0]]
    roles = [(len(name) < _LONGEST_NAME and role_of(name)) or "" for name in names]
    if "working" in roles or any(map(_OF_GOODS.search, names)):
        roles = ["" if role in WITHOUT_CONTEXT else role for role in roles]
    labels = [""] * len(rows)
    if len(names) == 2 and names[1].lower() not in _ABOUT_FIELDS:
        found = [_label(role_of, text[slice(*row[0])]) if len(row) > 1 else "" for row in rows]
        if len(rows) == 1 or (not _is_wording(names[1]) and (not is_headed or any(found[1:]))):
            labels, roles = found, []
        elif roles[0] not in TAKERS:
            labels[1:] = found[1:]
    for number, (label, row) in enumerate(zip(labels, rows, strict=True)):
        if label and not _is_about_field(role_of, text[slice(*row[1])], label):
            take_cell(scan, label, row[1])
        for role, cell in list(zip(roles, row, strict=False))[bool(label) :] if number else ():
            take_cell(scan, role, cell)
    scan.read_to = read_to


def take_cell(scan: Scan, role: str, cell: Cell) -> None:
    take, value = TAKERS.get(WITHOUT_CONTEXT.get(role, role)), scan.text[slice(*cell)]
    if take and value.strip("-: ") and not is_status(value):
        take(scan, *cell)


def _label(role_of: RoleOf, cell: str) -> str:
    """The role of `Date of birth`. Tom Driver is no label."""
    role = role_of(cell) if len(cell) < _LONGEST_NAME and "{" not in cell else None
    return role if role and (" " not in cell or _is_wording(cell)) else ""


def _is_wording(cell: str) -> bool:
    own = words_of(cell)
    return bool(own) and not re.search(r"\d\D|\d\d|@", cell) and all(w in LAST_WORDS or is_other_word(w) for w in own)


def _is_about_field(role_of: RoleOf, value: str, role: str) -> bool:
    """`("phone", "Phone")`, `("surname", "desc")`, `("password", "str")`."""
    is_key = _is_wording(value) and (role_of(value) == role or (value.islower() and bool(role_of(value))))
    return is_key or value.lower() in _ABOUT_FIELDS
