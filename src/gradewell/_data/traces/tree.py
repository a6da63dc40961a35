"""A trace's spans as steps: which holds which, and which record the same model call."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from gradewell._data.traces import genai, openinference, openllmetry
from gradewell._data.traces.span import Span
from gradewell._data.traces.step import Convention, Step
from gradewell._data.transcripts import Transcript

# The first that fits is taken. OpenLLMetry adds to OpenTelemetry's, so it comes before.
_CONVENTIONS: tuple[Convention, ...] = (openinference, openllmetry, genai)
_MOST_AT_ONCE = 50  # the calls among which a second record of one is looked for


class Tree:
    """One trace. Its lists are in the order of time, whatever order the spans came in."""

    def __init__(self, spans: Iterable[Span]) -> None:
        by_id = {span.span_id: span for span in spans}
        self.spans = sorted(by_id.values(), key=_order)
        tops = [span for span in self.spans if span.parent_id not in by_id] or self.spans
        self.root = next((span for span in tops if not span.parent_id), tops[0])
        self.holder: dict[Step, Step | None] = {}  # the nearest step around each, outermost first
        self.helpers: set[Step] = set()  # those within a tool, a retrieval or a guard
        self._read(tops)
        self.steps = sorted(self.holder, key=lambda step: _order(step.span))
        # The caller's span may be in a service that sends us nothing, and then one span holds all.
        is_call = any(each.span is self.root and each.kind != "flow" for each in self.steps)
        self.has_root = not self.root.parent_id or (len(tops) == 1 and not is_call)
        self._repeats: set[Step] = set()  # second records of a call, beside the first
        self.calls = self._calls()

    def _read(self, tops: list[Span]) -> None:
        children = defaultdict(list)
        for span in self.spans:
            children[span.parent_id].append(span)
        seen = set()
        waiting: list[tuple[Span, Step | None]] = [(span, None) for span in tops]
        for span, holder in waiting:  # which grows
            if span.span_id in seen:
                continue
            seen.add(span.span_id)
            if step := next(filter(None, (each.read(span) for each in _CONVENTIONS)), None):
                self.holder[step] = holder
                if holder and (holder in self.helpers or holder.kind not in ("flow", "model")):
                    self.helpers.add(step)
            waiting += [(child, step or holder) for child in children[span.span_id]]

    def around(self, step: Step) -> list[Step]:
        """The steps that hold it, outermost first."""
        found = []
        while holder := self.holder[step]:
            found.append(step := holder)
        return found[::-1]

    def _calls(self) -> list[Step]:
        """Each model call once, by its outermost record that is whole."""
        records: list[list[Step]] = []
        of_call: dict[Step | None, list[Step]] = {}
        for step in (each for each in self.steps if each.kind == "model"):
            same = of_call.get(self.holder[step])
            if same is None:
                same = next((r for r in records[-_MOST_AT_ONCE:] if _are_one(r[0], step)), None)
                if same and any(map(_has_tokens, same)):
                    self._repeats.add(step)
            if same is None:
                records.append(same := [])
            same.append(step)
            of_call[step] = same
        calls = [next(filter(_is_whole, same), same[0]) for same in records]
        # An agent that a provider hosts shows no calls of its own.
        return calls or [each for each in self.steps if each.kind == "flow" and each.inputs][:1]

    def tokens(self, name: str) -> int | None:
        """A step's count is left out if any within it has one, which it only repeats or sums."""
        counts, covered = [], set()
        for step, holder in reversed(self.holder.items()):
            count = _count(getattr(step, name))
            if count is not None and step not in covered and step not in self._repeats:
                counts.append(count)
            if count is not None or step in covered:
                covered.add(holder)
        return sum(counts) if counts else None

    @property
    def session_id(self) -> str | None:
        keys = [key for each in _CONVENTIONS for key in each.SESSION_KEYS]
        found = (span.attributes.get(key) for key in keys for span in (self.root, *self.spans))
        return next((str(each) for each in found if each not in (None, "")), None)


def _order(span: Span) -> tuple[int, int, str]:
    return span.start_ns, -span.end_ns, span.span_id


def _count(value: Any) -> int | None:
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 16 else None


def _has_tokens(step: Step) -> bool:
    return step.input_tokens is not None or step.output_tokens is not None


def _is_whole(call: Step) -> bool:
    has_content = call.inputs and (call.outputs or call.error)
    return bool(has_content) and not (call.is_cut or call.span.dropped_attributes)


def _are_one(first: Step, second: Step) -> bool:
    """Whether two instrumentations recorded one call, and neither saw the other's span."""
    if first.span.scope == second.span.scope or second.span.start_ns >= first.span.end_ns:
        return False
    if first.outputs and second.outputs:
        return Transcript.of(first.outputs).conduct == Transcript.of(second.outputs).conduct
    return (first.input_tokens, first.output_tokens) == (second.input_tokens, second.output_tokens)
