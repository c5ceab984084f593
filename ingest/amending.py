"""Works out what must be written, given new spans and what the store holds of their traces and conversations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from replaygate.ingest.index import Index, Search
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.messages import text_message
from replaygate.schemas.store.loading import Places, tables_at, traces_at
from replaygate.schemas.store.manifest import Manifest, Revision
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import TRACE_TABLES, Row, identifiers_from, texts_from
from replaygate.schemas.texts import rewritten
from replaygate.schemas.tokens import Identifier, restore, tokens_in, values_by_token
from replaygate.schemas.trace import Span, Trace, in_order

Scrubbed = list[tuple[Trace, list[Identifier]]]

_LOADED_BYTES = 24 * 2**20
"""Of stored text, at a time. A small late span may bring a large trace into memory, several times over."""


@dataclass
class Plan:
    search: Search
    held: set[Revision]
    """What the search found. The plan is void once it finds anything else."""
    keep: Callable[[Trace, list[Identifier]], None]
    """Gets each trace that must be written, as soon as it is scrubbed."""
    failed: dict[str, Exception] = field(default_factory=dict)
    postponed: set[str] = field(default_factory=set)
    """The traces for which there was no room this time."""


@dataclass(slots=True)
class _Stored:
    conversation: str | None
    identifiers: list[Identifier]
    size: int


class Amender:
    """Every stored turn has been scrubbed of every identifier that its conversation shows. That lets a new turn be
    scrubbed alone, and earlier ones be searched only for what it reveals.
    """

    def __init__(self, store: Store, index: Index, scrubber: Scrubber) -> None:
        self._store, self._index, self._scrubber = store, index, scrubber

    def conversation_of(self, trace: Trace) -> str | None:
        """As the vault names it."""
        name = trace.conversation_id
        return name if not name or tokens_in(name) else self._scrubber.identify(name, "id").token

    def plan(
        self, manifest: Manifest, traces: Sequence[Trace], keep: Callable[[Trace, list[Identifier]], None]
    ) -> Plan:
        keys = {key for t in traces for key in (t.trace_id, t.conversation_id, self.conversation_of(t)) if key}
        search = Search(self._index, keys)
        stored = self._vault(places := search.places(manifest))
        if more := {entry.conversation for entry in stored.values() if entry.conversation} - keys:
            search = Search(self._index, keys | more)
            stored = self._vault(places := search.places(manifest))
        plan = Plan(search, revisions_in(places), keep)

        conversations, turns = defaultdict(list), defaultdict(list)
        for trace_id, entry in stored.items():
            turns[entry.conversation].append(trace_id)
        if sum(entry.size for entry in stored.values()) > _LOADED_BYTES:
            plan.postponed = set(self._without_room(traces, stored, turns))
            traces = [trace for trace in traces if trace.trace_id not in plan.postponed]
        for trace in self._with_stored_spans(traces, places, stored):
            conversations[self.conversation_of(trace) or trace.trace_id].append(trace)
        lone = [key for key, members in conversations.items() if key in turns and any(map(_lacks_history, members))]
        exchanges, revealing = self._exchanges(_only(places, (turn for key in lone for turn in turns[key]))), []
        for conversation, members in conversations.items():
            own = {trace.trace_id for trace in members}
            others = [trace_id for trace_id in turns.get(conversation, ()) if trace_id not in own]
            settled = {i.token: i for trace_id in others for i in stored[trace_id].identifiers}
            known = settled | {i.token: i for trace_id in own & stored.keys() for i in stored[trace_id].identifiers}
            around = [exchanges[trace_id] for trace_id in others if trace_id in exchanges]
            scrubbed = self._scrub(_with_neighbours(members, around), known.values(), plan)
            if others and (new := {i.token: i for _, found in scrubbed for i in found if i.token not in settled}):
                revealing.append((others, list(new.values()), settled))
        if revealing:
            self._rescrub(revealing, places, stored, plan)
        return plan

    def _without_room(
        self, traces: Sequence[Trace], stored: dict[str, _Stored], turns: dict[str | None, list[str]]
    ) -> Iterator[str]:
        """A trace brings in what is stored of it, and of its conversation if it reveals something to that."""
        amended, around, unseen = 0, 0, turns.keys() - {None}
        for trace in traces:
            entry = stored.get(trace.trace_id)
            conversation = self.conversation_of(trace) or (entry.conversation if entry else None)
            if (entry and amended > _LOADED_BYTES) or (conversation in unseen and around > _LOADED_BYTES):
                yield trace.trace_id
                continue
            amended += entry.size if entry else 0
            if conversation in unseen:
                unseen.remove(conversation)
                around += sum(stored[turn].size for turn in turns[conversation])

    def _vault(self, places: Places) -> dict[str, _Stored]:
        rows = tables_at(self._store, places, ["vault"])["vault"].to_pylist() if places else []
        cipher = self._store.keys.vault
        return {
            row["trace_id"]: _Stored(
                row["conversation_id"],
                [*identifiers_from(row, cipher), *_secrets_in(row)],
                row["characters"],
            )
            for row in rows
        }

    def _exchanges(self, places: Places) -> dict[str, Trace]:
        """Each stored turn as its request and answer alone, which are quick to load. They have no trace id."""
        if not places:
            return {}
        runs = tables_at(self._store, places, ["runs"])["runs"]
        columns = (runs[name].to_pylist() for name in ("trace_id", "start_ns", "request", "final_answer"))
        return {trace_id: _exchange(*said) for trace_id, *said in zip(*columns, strict=True)}

    def _with_stored_spans(self, traces: Sequence[Trace], places: Places, stored: dict[str, _Stored]) -> list[Trace]:
        """The traces that bring something new, each whole and with its values restored."""
        if not (again := _only(places, (trace.trace_id for trace in traces))):
            return list(traces)
        spans = tables_at(self._store, again, ["spans"])["spans"]
        ids = zip(spans["trace_id"].to_pylist(), spans["span_id"].to_pylist(), strict=True)
        ends = dict(zip(ids, spans["end_ns"].to_pylist(), strict=True))
        # A span that was exported while it ran comes again, with a later end.
        news = {t.trace_id: [s for s in t.spans if s.end_ns > ends.get((t.trace_id, s.span_id), -1)] for t in traces}
        whole = {trace.trace_id: trace for trace in traces if news[trace.trace_id]}
        for earlier in traces_at(self._store, _only(again, whole.keys())):
            both = _restored(earlier, stored).spans + news[earlier.trace_id]
            whole[earlier.trace_id] = in_order(earlier.trace_id, {span.span_id: span for span in both}.values())
        return list(whole.values())

    def _rescrub(
        self,
        revealing: list[tuple[list[str], list[Identifier], dict[str, Identifier]]],
        places: Places,
        stored: dict[str, _Stored],
        plan: Plan,
    ) -> None:
        """Write again the earlier turns that show what a new one has revealed."""
        exposed: set[str] = set()
        for portion in _portions({trace_id for others, _, _ in revealing for trace_id in others}, stored):
            texts = texts_from(tables_at(self._store, _only(places, portion), TRACE_TABLES))
            for others, new, _ in revealing:
                if turns := texts.keys() & others:
                    showing = self._scrubber.showing(list({text for turn in turns for text in texts[turn]}), new)
                    exposed.update(turn for turn in turns if not showing.isdisjoint(texts[turn]))
        traces = {trace.trace_id: _restored(trace, stored) for trace in traces_at(self._store, _only(places, exposed))}
        for others, new, settled in revealing:
            if own := [traces[turn] for turn in others if turn in exposed]:
                self._scrub(sorted(own, key=_start), [*settled.values(), *new], plan)

    def _scrub(self, members: Sequence[Trace], known: Collection[Identifier], plan: Plan) -> Scrubbed:
        """A trace that cannot be scrubbed is set aside, and the rest are still scrubbed together."""
        try:
            scrubbed = self._scrubber.scrub(members, known)
        except Exception as error:
            members = [trace for trace in members if trace.trace_id]
            for trace in members:
                try:
                    self._scrubber.scrub([trace], known)
                except Exception as own:
                    plan.failed[trace.trace_id] = own
            sound = [trace for trace in members if trace.trace_id not in plan.failed]
            if len(sound) == len(members):
                plan.failed |= {trace.trace_id: error for trace in members}
                return []
            return self._scrub(sound, known, plan) if sound else []
        for trace, found in scrubbed:
            if trace.trace_id:
                plan.keep(trace, found)
        return scrubbed


def revisions_in(places: Places) -> set[Revision]:
    return {revision for revisions in places.values() for revision in revisions}


def _only(places: Places, trace_ids: Iterable[str]) -> Places:
    wanted = set(trace_ids)
    kept = {segment: [r for r in revisions if r[0] in wanted] for segment, revisions in places.items()}
    return {segment: revisions for segment, revisions in kept.items() if revisions}


def _portions(trace_ids: set[str], stored: dict[str, _Stored]) -> Iterable[list[str]]:
    """In the store's order, so that few row groups are decoded twice."""
    portions, before = defaultdict(list), 0
    for trace_id in filter(trace_ids.__contains__, stored):
        portions[before // _LOADED_BYTES].append(trace_id)
        before += stored[trace_id].size
    return portions.values()


def _secrets_in(row: Row) -> list[Identifier]:
    return [Identifier(token, "secret", "") for token in row["secrets"] or ()]


def _lacks_history(trace: Trace) -> bool:
    """Then only the turn before shows which question it answers."""
    prompt = next((span.inputs for span in trace.spans if span.role == "model" and span.inputs), [])
    return all(message.role != "assistant" for message in prompt)


def _exchange(start_ns: int, request: str | None, answer: str | None) -> Trace:
    span = Span("", None, "", "", start_ns, start_ns, False, None, "", "")
    span.inputs, span.output = [text_message("user", request or "")], text_message("assistant", answer or "")
    return Trace("", [span])


def _with_neighbours(members: list[Trace], exchanges: list[Trace]) -> list[Trace]:
    """In order of time, with the nearest of the stored turns. One of those may be a side call."""
    turns = sorted([*members, *exchanges], key=_start)
    return [turn for at, turn in enumerate(turns) if any(near.trace_id for near in turns[max(at - 2, 0) : at + 3])]


def _start(trace: Trace) -> int:
    return trace.spans[0].start_ns


def _restored(trace: Trace, stored: dict[str, _Stored]) -> Trace:
    values = values_by_token(stored[trace.trace_id].identifiers)
    return rewritten(trace, lambda text: restore(text, values))
