"""What a conversation shows of whom it is about. The vault knows a value's kind, but only the texts its place."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from replaygate.ingest.holders import Conversation, Held
from replaygate.schemas.shapes import likeness_in
from replaygate.schemas.store.loading import traces_at
from replaygate.schemas.store.store import Store
from replaygate.schemas.texts import messages_of, texts_of
from replaygate.schemas.tokens import tokens_in
from replaygate.schemas.trace import Trace

NAME = "name"
_TELLING_KINDS = ("email", "phone", NAME)
_TOKEN = r"(?:u003c|x3c|3c)?pii_[0-9a-f]{16}"
_GAP = r"(?:_|[^\w,\n]{0,16})"
_USERS_OWN = re.compile(
    r"(?i)(user|customer|patient|member|subscriber|guest|caller|policyholder|student|employee)(?:'s)?"
    rf"(?:{_GAP}(?:id|number|no|name|e-?mail|phone)){{1,2}}(?: is)?{_GAP}{_TOKEN}"
)
_THIRD_PARTY = re.compile(
    rf"(?i)(?<!i'm )(?<!i am )(?<!this is )\b(?:dr|doctor|prof|nurse|my (?!\w*name)[a-z]+)[.,]?(?: <{_TOKEN}>)+"
)
_EXAMPLES = re.compile(r"(?i)(?:such as|e\.g\.|example)\S*\s*(?:.+\n?)*")
"""To the end of the paragraph."""

Signs = dict[str, set[str]]
"""For each sort of sign, the likenesses of its values: two spellings of one phone number are not two people."""


@dataclass
class Portrait:
    held: Held
    resources: set[str]
    instructions: set[str]
    """The tokens in system prompts and tool definitions."""
    typed: set[str]
    """Those in the user's messages."""
    labelled: set[str]
    """Those that a key or label gives to the user: `customer_id`, "patient number is"."""
    sorts: dict[str, str]
    """Those that tell people apart, each with its kind, or for an id with its label."""

    @property
    def claimed(self) -> set[str]:
        return self.typed | self.labelled

    def signs(self, ignored: Collection[str]) -> Signs:
        signs = defaultdict(set)
        for token, sort in self.sorts.items():
            if token not in ignored:
                signs[sort].add(likeness_in(self.held[token].shape))
        return signs


def portraits_of(store: Store, conversations: Mapping[str, Conversation]) -> dict[str, Portrait]:
    places = defaultdict(list)
    for conversation in conversations.values():
        for segment, revision in conversation.runs:
            places[segment].append(revision)
    traces = {trace.trace_id: trace for trace in traces_at(store, places)}
    return {
        key: _portrait(conversation.held, [traces[trace_id] for _, (trace_id, _) in conversation.runs])
        for key, conversation in conversations.items()
    }


def _portrait(held: Held, traces: list[Trace]) -> Portrait:
    said: dict[str, set[str]] = defaultdict(set)
    for message in messages_of(*traces):
        said[message.role].update(part.content for part in message.parts if part.type in ("text", "tool_definition"))
    texts = {text for trace in traces for text in texts_of(trace) if "pii_" in text}
    labels = {token: m[1].lower() for text in texts for m in _USERS_OWN.finditer(text) for token in tokens_in(m[0])}
    instructions = said["system"] | said["tools"]
    for token in _tokens(found for text in instructions for found in _EXAMPLES.findall(text)):
        labels.pop(token, None)
    third_parties = _tokens(found for text in texts for found in _THIRD_PARTY.findall(text))
    sorts = {}
    # What only the agent says, such as a help line, is not about the user.
    for token in _tokens(texts - said["assistant"]) & held.keys():
        kind = held[token].kind
        if kind == "id" and token in labels:
            sorts[token] = labels[token]
        elif kind in _TELLING_KINDS and not (kind == NAME and token in third_parties):
            sorts[token] = kind
    resources = _tokens({text for trace in traces for span in trace.spans for text in (span.resource, span.scope)})
    return Portrait(held, resources, _tokens(instructions), _tokens(said["user"]), set(labels), sorts)


def _tokens(texts: Iterable[str]) -> set[str]:
    return tokens_in("\n".join(texts))
