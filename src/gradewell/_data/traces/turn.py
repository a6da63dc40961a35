"""The turn in a trace: what the user asked, and what the application did and answered.

A trace has no mark for any of these. The outermost flow knows best what came in and what went
out, and the call that wrote the answer repeats most of the steps in its input.
"""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from gradewell._core.values import as_text
from gradewell._data.tools import ToolCall, decoded
from gradewell._data.traces.step import REDACTED, Document, Step, is_cut_json
from gradewell._data.traces.tree import Tree
from gradewell._data.transcripts import Entry, Said, Transcript, is_assistants
from gradewell._data.transcripts.formats import are_surely_messages, held_in
from gradewell._data.transcripts.message import Message, Returned

_NAMES = {
    "user": ("query", "question", "user_input", "user_message", "message", "input", "prompt"),
    "assistant": ("answer", "response", "reply", "final_output", "output", "result"),
}
_WRAPPERS = ("text", "content", "inputs", "outputs", "request", "body")
# How an object that is not JSON is written, such as a stream or a framework's result.
_REPR = re.compile(r"<[\w. ]+ (object|at 0x).*>|[A-Z]\w+\(\w+=.*\)|\w+=['\"].*", re.DOTALL)
_VERDICT = re.compile(
    r"\W*((is_)?(un)?safe|flagged|verdict|pass(ed)?|fail(ed)?|ok|allow(ed)?|block(ed)?|yes|no"
    r'|true|false)(\W*|".*|\n\w{1,4})',
    re.IGNORECASE | re.DOTALL,
)


def turn_in(tree: Tree) -> "TracedTurn | None":
    """With no call of a model, as on a cache's hit, the outermost flow may still tell the turn."""
    calls = [each for each in tree.calls if each not in tree.helpers] or tree.calls
    for call in calls:  # a span that was written by hand may have two texts, and no messages
        if isinstance(decoded(call.given), str) and not (call.inputs or call.outputs):
            _take_own_words(call)
    if not calls:
        flow = next((each for each in tree.steps if each.kind == "flow"), None)
        calls = [flow] if flow and _take_own_words(flow) else []
    return TracedTurn(tree, calls) if calls else None


def _take_own_words(step: Step) -> bool:
    asked, answered = _words(step.given, [], "user"), _words(step.returned, [], "assistant")
    if not (asked and answered):
        return False
    step.inputs, step.outputs = [Message("user", [asked])], [Message("assistant", [answered])]
    return True


class TracedTurn:
    """`calls` are the steps that may have written the answer, of which there is at least one."""

    def __init__(self, tree: Tree, calls: list[Step]) -> None:
        self._tree = tree
        flows = [each for each in tree.around(calls[-1]) if each.kind == "flow"]
        # An inner flow may be one link of a chain, whose input and output the user never saw.
        flow = flows[0] if flows and flows[0] in tree.around(calls[0]) else None
        self._flow = flow
        self._question = flow and _words(flow.given, flow.inputs, "user")
        self.words = flow and _words(flow.returned, flow.outputs, "assistant")
        self.answering = self._answering(calls)
        self._calls = calls[: calls.index(self.answering) + 1]
        # A provider that keeps the history is sent only the tools' results in later calls.
        asking = (each for each in reversed(self._calls) if any(map(_asks, each.inputs)))
        self.asking = next(asking, self.answering)
        self._at = max((at for at, m in enumerate(self.asking.inputs) if _asks(m)), default=-1)
        self.tool_steps: list[Step] = []  # those from which a call or a result was taken
        self.entries = self._entries()

    @property
    def history(self) -> list[Message]:
        return self.asking.inputs[: max(self._at, 0)]

    @property
    def query(self) -> Message | None:
        asked = self.asking.inputs[self._at] if self._at >= 0 else None
        if not self._question:
            return asked
        media = [part for part in asked.parts if not isinstance(part, str)] if asked else []
        return Message("user", [self._question, *media])

    @property
    def tools(self) -> list[Any]:
        """The definitions that its calls were given. A last call is often given none."""
        acting = (c for c in self._calls if c is self.answering or self._has_acted(c))
        return list({as_text(each): each for call in acting for each in call.tools}.values())

    def _has_acted(self, call: Step) -> bool:
        made = {each.name for each in Transcript(self.entries).calls}
        return any(each.name in made for each in Transcript.of(call.outputs).calls)

    @property
    def retrievals(self) -> list[Step]:
        """Those whose documents the model could see. A reranker's replace what it was given."""
        found: list[Step] = []
        ranked = 0
        for step in self._tree.steps:
            if step.kind not in ("retrieval", "reranking"):
                continue
            is_inner = any(each.kind == "retrieval" for each in self._tree.around(step))
            if is_inner or step.span.start_ns > self.answering.span.end_ns:
                continue
            if step.kind == "retrieval":
                found.append(step)
            elif step.documents:
                found[ranked:] = [step]
                ranked = len(found)
        return found

    @property
    def documents(self) -> list[Document]:
        found = (each for step in self.retrievals for each in step.documents)
        return list({as_text(list(each)): each for each in found}.values())

    def _answering(self, calls: list[Step]) -> Step:
        """The call whose words went out, or else the last that is no check of an earlier one."""
        replies = [Transcript.of(each.outputs).reply.strip() for each in calls]
        if self.words:
            sent = [at for at, reply in enumerate(replies) if reply == self.words.strip()]
            if sent:
                return calls[sent[-1]]
        at = len(calls) - 1
        while at and _VERDICT.fullmatch(replies[at]) and replies[at - 1]:
            shown = calls[at].inputs[-1].text if calls[at].inputs else ""
            if replies[at - 1] not in shown or self._follows_search(calls[at]):
                break
            at -= 1
        return calls[at]

    def _follows_search(self, call: Step) -> bool:
        """If so, the earlier reply that it quotes is a rewritten query, and no answer."""
        before = self._tree.steps[: self._tree.steps.index(call)]
        last = next((s for s in reversed(before) if s.kind in ("model", "retrieval")), None)
        return last is not None and last.kind == "retrieval"

    def _entries(self) -> list[Entry]:
        last = self.answering
        since = last.inputs[self._at + 1 :] if last is self.asking else last.inputs
        own = list(filter(is_assistants, Transcript.of([*since, *last.outputs]).entries))
        entries = self._with_tool_steps([*self._earlier_calls(), *own])
        if self.words:
            while entries and isinstance(entries[-1], Said):
                entries.pop()
            return [*entries, Said("assistant", self.words)]
        returned = decoded(self._flow.returned) if self._flow else None
        if isinstance(returned, dict) and entries and not Transcript(entries[-1:]).reply:
            entries.append(Said("assistant", as_text(returned)))  # a structured answer
        return entries

    def _earlier_calls(self) -> list[Entry]:
        """The tool calls that the answering call does not repeat, as after a handoff."""
        repeated = Counter(call.wording for call in Transcript.of(self.answering.inputs).calls)
        found: list[Entry] = []
        for step, following in zip(self._calls, self._calls[1:], strict=False):
            for at, call in enumerate(Transcript.of(step.outputs).calls):
                repeated[call.wording] -= 1
                if repeated[call.wording] < 0:
                    call.result = call.result or _result_in(following, call, at)
                    # One that nothing came of only gave a helper's answer its structure.
                    found += [call] if call.result else []
        return found

    def _with_tool_steps(self, entries: list[Entry]) -> list[Entry]:
        """Tools' own spans add results, errors, and the calls that no model's messages show."""
        unmatched = [*Transcript(entries).calls, *Transcript.of(self.history).calls]
        before: list[Entry] = []
        after: list[Entry] = []
        last: Step | None = None
        for step in self._tree.steps:
            if not (ran := step.call) or step in self._tree.helpers or _repeats(last, step):
                continue
            last = step
            named = [(at, call) for at, call in enumerate(unmatched) if call.name == ran.name]
            if not named:
                is_later = step.span.start_ns >= self.answering.span.end_ns
                (after if is_later else before).append(ran)
                self.tool_steps.append(step)
                continue
            at, call = max(named, key=lambda each: _likeness(each[1], ran))
            del unmatched[at]
            if not call.result:
                call.result = ran.result
                self.tool_steps.append(step)
            elif step.error:
                call.result = replace(call.result, is_error=True)
        return [*before, *entries, *after]


def _likeness(call: ToolCall, ran: ToolCall) -> tuple[bool, bool]:
    return bool(ran.id) and call.id == ran.id, call.arguments == ran.arguments


def _repeats(first: Step | None, second: Step) -> bool:
    """Whether a second instrumentation recorded the same run of a tool."""
    if not (first and first.call and second.call) or first.span.scope == second.span.scope:
        return False
    return first.call.name == second.call.name and second.span.start_ns < first.span.end_ns


def _result_in(step: Step, call: ToolCall, at: int) -> Any:
    results = [part for each in step.inputs for part in each.parts if isinstance(part, Returned)]
    fitting = [each for each in results if each.call_id == call.id]
    return fitting[-1 if call.id else min(at, len(fitting) - 1)].result if fitting else None


def _asks(message: Message) -> bool:
    """Some formats give tools' results the user's role."""
    return message.role == "user" and not any(isinstance(p, Returned) for p in message.parts)


def _words(value: Any, messages: list[Message], role: str, depth: int = 4) -> str | None:
    """The text in a flow's input or output, if it is plain which that is."""
    value = decoded(value)
    if not messages and are_surely_messages(held := held_in(value).read()):
        messages = held
    if messages:
        said = [each.text for each in messages if each.role == role and each.text.strip()]
        return said[-1] if said and (role == "user" or messages[-1].text == said[-1]) else None
    if isinstance(value, str):
        is_text = value.strip() and value != REDACTED and not _REPR.fullmatch(value)
        return value if is_text and not is_cut_json(value) else None
    if not isinstance(value, dict) or not depth:
        return None
    names = [name for name in (*_NAMES[role], *_WRAPPERS) if name in value]
    if role == "user" and len(value) == 1 and not re.search(r"(?i)(\b|_)id$", next(iter(value))):
        names = list(value)
    return next(filter(None, (_words(value[name], [], role, depth - 1) for name in names)), None)
