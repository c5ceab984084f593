"""Messages, in one form for every provider and dialect."""

from functools import lru_cache
from typing import ClassVar, Literal

from msgspec import Struct

from replaygate.schemas.jsontext import content_hash

PartType = Literal["text", "tool_call", "tool_result", "tool_definition", "reasoning", "media", "other"]


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A piece of a message.

    `content` is the text, a call's arguments as JSON, a result as the model saw it, a tool's
    `{"description", "parameters"}` as JSON, or for media and other parts the OpenTelemetry GenAI part as JSON.
    `name` is a tool's, or on the first text of a message, that of the agent who says it.
    """

    TEXTS: ClassVar = ("id", "name", "content")

    type: PartType
    content: str = ""
    id: str | None = None
    name: str | None = None
    is_error: bool = False


class Message(Struct, frozen=True, cache_hash=True, forbid_unknown_fields=True, gc=False):
    """Immutable, so that the prompts of a run share their history instead of copying it.

    The role is `system`, `user`, `assistant` or `tool`, or `tools` for a list of tool definitions.
    """

    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join([part.content for part in self.parts if part.type == "text"])

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.type == "tool_call"]


def text_message(role: str, text: str) -> Message:
    return Message(role, (Part("text", text),))


@lru_cache(maxsize=256)
def version_of(message: Message) -> str:
    return content_hash(message)
