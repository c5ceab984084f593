"""Turns sampled conversations into cases."""

from collections.abc import Sequence

from msgspec.structs import replace

from replaygate.ingest.reading.run import label
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.inference import inferred_tools
from replaygate.replay.sampling import Drawn
from replaygate.replay.trajectory.user import user_script
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.run import Run
from replaygate.schemas.shapes import stand_ins
from replaygate.schemas.store.loading import load_with_identifiers
from replaygate.schemas.store.store import Store
from replaygate.schemas.texts import rewritten
from replaygate.schemas.tokens import Identifier, restore, values_by_token
from replaygate.scoring.drafting import draft

Conversation = tuple[list[Run], list[Identifier]]

INFERRED = "tool definitions were not recorded, and were inferred from the recorded calls"


def cases_of(store: Store, config: Config, drawn: Sequence[Drawn]) -> list[Case]:
    conversations = load_conversations(store, config, [one.trace_ids for one in drawn])
    cases = [
        Case(
            id=runs[0].trace_id,
            task=one.task,
            trajectory=one.trajectory,
            traits=one.traits,
            runs=runs,
            identifiers=[replace(identifier, value=None) for identifier in identifiers],
        )
        for one, (runs, identifiers) in zip(drawn, conversations, strict=True)
    ]
    for case in cases:
        _complete_results(case.runs)
        case.expect, case.user = draft(case, config), user_script(case)
    _infer_missing_tools(cases)
    return cases


def load_conversations(store: Store, config: Config, groups: Sequence[Sequence[str]]) -> list[Conversation]:
    """Each group of traces, in order of time, scrubbed once more as a whole under today's settings."""
    trace_ids = [trace_id for group in groups for trace_id in group]
    loaded, stored = load_with_identifiers(store, trace_ids)
    runs = {run.trace_id: run for run in loaded}
    scrubber = Scrubber(store.keys.token, config.scrub)

    def conversation(group: Sequence[str]) -> Conversation:
        own = sorted((runs[t] for t in group if t in runs), key=lambda run: (run.start_ns, run.trace_id))
        known = [identifier for run in own for identifier in stored[run.trace_id]]
        values = values_by_token(known)
        scrubbed = scrubber.scrub([rewritten(run, lambda text: restore(text, values)) for run in own], known)
        for run, _ in scrubbed:
            label(run)
        identifiers = {identifier.token: identifier for _, found in scrubbed for identifier in found}
        return [run for run, _ in scrubbed], list(identifiers.values())

    return list(map(conversation, groups))


def _complete_results(runs: Sequence[Run]) -> None:
    """A result that one trace lacks may stand in the next trace's prompt."""
    for run, following in zip(runs, runs[1:], strict=False):  # noqa: RUF007
        if run.readiness != "partial" or not following.steps:
            continue
        added = following.steps[0].prompt[len(run.steps[-1].prompt) :]
        results = {part.id: part for message in added for part in message.parts if part.type == "tool_result"}
        for call in run.tool_calls:
            if call.result is None and call.step == run.steps[-1].seq and (part := results.get(call.call_id)):
                call.result, call.is_error = part.content, part.is_error
        if all(call.result is not None or call.refused for call in run.tool_calls):
            run.readiness, run.readiness_reason = "replay_ready", "the next trace holds the tool results"


def _infer_missing_tools(cases: Sequence[Case]) -> None:
    """An agent gets every tool that it called anywhere in the sample, not only in the case at hand."""
    lacking = [case for case in cases if not any(step.tools for run in case.runs for step in run.steps)]
    calls: dict[str | None, list[tuple[str, str]]] = {}
    for case in lacking:
        # Stand-ins give a tokenised number its type back.
        values = stand_ins(case.identifiers, "")
        for call in (call for run in case.runs for call in run.tool_calls):
            calls.setdefault(call.agent, []).append((call.name, restore(call.arguments, values)))
    tools = {agent: inferred_tools(own) for agent, own in calls.items()}
    for case in lacking:
        steps = [step for run in case.runs for step in run.steps if step.agent in tools]
        for step in steps:
            step.tools, step.tools_version = tools[step.agent], "inferred"
        case.notes += [INFERRED] if steps else []
