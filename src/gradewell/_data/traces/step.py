"""The one type that every convention's spans are read into, and what their readers share."""

from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from gradewell._core.values import Fields
from gradewell._data.tools import ToolCall, call_named, decoded, result_of
from gradewell._data.traces.span import Span
from gradewell._data.transcripts.message import Message

# A "flow" is an agent, a chain or a workflow, which holds other steps.
Kind = Literal["model", "tool", "retrieval", "reranking", "guard", "flow"]

REDACTED = "__REDACTED__"


class Document(NamedTuple):
    id: Any
    text: Any


class Step(Struct, eq=False):
    """What one span says that the application did."""

    span: Span
    kind: Kind
    switch: str  # how to have its instrumentation record content
    inputs: list[Message] = []  # empty if they are hidden
    outputs: list[Message] = []
    given: Any = None  # a flow's or a tool's own input and output
    returned: Any = None
    call: ToolCall | None = None  # a tool's
    tools: list[Any] = []
    documents: list[Document] = []
    model: Any = None
    input_tokens: Any = None
    output_tokens: Any = None
    is_cut: bool = False  # JSON that it needs ends too soon
    is_filtered: bool = False  # a content filter took the reply

    @property
    def error(self) -> str | None:
        return "a content filter blocked the reply" if self.is_filtered else error_of(self.span)

    def as_tool(self, name: Any, id: Any = None) -> "Step":
        self.call = call_named(name or self.span.name, self.given, id)
        if self.error or self.returned is not None:
            self.call.result = result_of(self.error or self.returned, is_error=bool(self.error))
        return self


class Convention(Protocol):
    SESSION_KEYS: tuple[str, ...]

    def read(self, span: Span) -> Step | None:
        """None if the span is not written in this convention, or is of no use to a row."""


def error_of(span: Span) -> str | None:
    if not span.failed:
        return None
    raised = (each.attributes.get("exception.message") for each in span.events)
    cause = span.status_message or next(filter(None, raised), span.attributes.get("error.type"))
    return str(cause or f"{span.name} ended in an error")


def indexed(attributes: Fields, prefix: str) -> list[Fields]:
    """The list that was flattened into keys such as PREFIX.0.role. Each item's keys stay flat."""
    items: dict[str, Fields] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            number, _, rest = key[len(prefix) + 1 :].partition(".")
            if number.isdecimal():
                items.setdefault(number, {})[rest] = value
    return [items[number] for number in sorted(items, key=lambda n: (len(n), n))]


def is_cut_json(value: Any) -> bool:
    opens = isinstance(value, str) and "".join(value[:40].split()).startswith(('{"', "[{", '["'))
    return opens and decoded(value) is value
