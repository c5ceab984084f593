"""Fetches the real values of a suite's tokens, for `--rehydrate`."""

from collections.abc import Sequence

from replaygate.replay.freezing import load_conversations
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.store import Store
from replaygate.schemas.tokens import values_by_token


def real_values(store: Store, config: Config, cases: Sequence[Case]) -> dict[str, str]:
    """By token. Forgotten ones are left out."""
    location = store.files.location
    groups = [[run.trace_id for run in case.runs] for case in cases]
    conversations = load_conversations(store, config, groups)
    if missing := sum(not runs for runs, _ in conversations):
        raise UserError(f"{location} lacks the runs of {missing} cases; use their store, or drop --rehydrate.")
    held = [identifier for _, identifiers in conversations for identifier in identifiers]
    wanted = {identifier.token for case in cases for identifier in case.identifiers}
    if wanted and wanted.isdisjoint(identifier.token for identifier in held):
        raise UserError(f"The suite was frozen under another key than {location}'s; freeze again, or drop --rehydrate.")
    return values_by_token(held)
