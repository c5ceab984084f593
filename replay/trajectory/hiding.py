"""Turns every value that the agent was shown in a trial, or came up with, into its token."""

from collections.abc import Mapping
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from msgspec.structs import asdict

from replaygate.ingest.reading.run import label
from replaygate.replay.disguise import Disguise
from replaygate.schemas.run import Run
from replaygate.schemas.texts import Texts
from replaygate.schemas.trial import Trial

_LONGEST_DETAIL = 600
_LISTS = [name for name, empty in asdict(Run(trace_id="")).items() if isinstance(empty, list)]
_OF_RUN = attrgetter(*Run.TEXTS)


def hide(trial: Trial, tokenised: Mapping[str, str], disguise: Disguise) -> None:
    """`tokenised` holds the recorded texts that were shown, with their tokens: these need no scrubbing."""
    # The steps and calls of all turns are walked as one run, since a walk costs more than a short turn's texts.
    lists: dict[str, Any] = {name: [item for run in trial.runs for item in getattr(run, name)] for name in _LISTS}
    within = Texts(Run(trace_id="", **lists))
    loose = (trial.detail, trial.final_state, trial.expected_state, *trial.notes)
    texts = dict.fromkeys(filter(None, chain(loose, *map(_OF_RUN, trial.runs), within.all)))
    new = [text for text in texts if text not in tokenised]
    changes, trial.identifiers = disguise.hide(new) if new else ({}, [])
    changes |= {text: tokenised[text] for text in texts if text in tokenised}

    hidden = within.replaced(changes)
    for name in filter(lists.get, _LISTS):
        items = iter(getattr(hidden, name))
        for run in trial.runs:
            setattr(run, name, list(islice(items, len(getattr(run, name)))))
    for run in trial.runs:
        for name, text in zip(Run.TEXTS, _OF_RUN(run), strict=True):
            if text in changes:
                setattr(run, name, changes[text])
        if run.steps or run.tool_calls:
            label(run)
    # Cut only now: half a value would not have been recognised.
    trial.detail = " ".join(changes.get(trial.detail, trial.detail).split())[:_LONGEST_DETAIL]
    trial.notes = [changes.get(note, note) for note in trial.notes]
    trial.final_state = trial.final_state and changes.get(trial.final_state, trial.final_state)
    trial.expected_state = trial.expected_state and changes.get(trial.expected_state, trial.expected_state)
