"""Putting a reply together from its chunks, in a provider's shape or in an application's own."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from gradewell._core.errors import RowError
from gradewell._core.secrets import hidden, markers_in
from gradewell._core.user_code.returned import is_error
from gradewell._core.values import Fields, as_text, one_line
from gradewell._data.input_names import is_answer
from gradewell._data.paths import MISSING, look_up
from gradewell._models.endings import ending_of, require_answer

# Where an application's own chunk may hold its text. The first that has one counts.
_TEXT_PATHS = (
    *("delta", "delta.content", "delta.text", "token", "token.text", "text", "content"),
    *("response", "answer", "chunk", "output", "message.content"),
)
# Words in the name of an event, or in a chunk's "type", that say what it is.
_TEXT_WORDS = {"message", "token", "text", "delta", "chunk", "content", "answer", "response"}
_TEXT_WORDS |= {"output", "data", "stream", "completion", "assistant"}
_ASIDE_WORDS = {"thinking", "thought", "reasoning", "tool", "status", "progress", "log", "ping"}
_ASIDE_WORDS |= {"call", "user", "search", "retrieval", "source", "sources", "context", "citation"}
_END_WORDS = {"done", "end", "final", "finish", "finished", "complete", "completed", "stop"}
_ERROR_WORDS = {"error", "failed", "exception"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Text(NamedTuple):
    text: str
    at: float  # when it arrived, on the caller's clock


class StreamedReply:
    """Takes the chunks in order. An error in one, or a missing end, is a RowError.

    Attributes:
        has_ended: A chunk said that the reply is complete.
        is_providers: A chunk had the shape of a model's API.
        others: What the application's own chunks held besides text, such as its sources.
    """

    def __init__(self) -> None:
        self.usage: Fields = {}
        self.has_ended = self.is_providers = False
        self.others: Fields = {}
        self._expects_end = self._may_repeat = False
        self._texts: list[Text] = []
        self._calls: dict[str, list[Fields]] = {}  # the parts of each, by its index
        self._finish_reason: str | None = None
        self._unread: list[Any] = []

    @classmethod
    def knows(cls, chunk: object) -> bool:
        """Whether a chunk has a provider's shape."""
        return isinstance(chunk, dict) and cls()._of_provider(chunk) is not None

    def add(self, chunk: str | Fields, at: float, name: str = "") -> None:
        """`name` is that of the event which held it."""
        words = _words_of(chunk, name)
        _refuse_error(chunk, words)
        match chunk:  # Anthropic sends the prompt's tokens first, and the reply's last
            case (
                {"usage": dict(usage)}
                | {"usage_metadata": dict(usage)}
                | {"message": {"usage": dict(usage)}}
                | {"response": {"usage": dict(usage)}}
            ):
                self.usage |= {name: figure for name, figure in usage.items() if figure}
        text = None if isinstance(chunk, str) else self._of_provider(chunk)
        if text is not None:
            self.is_providers = True
        elif not self.is_providers or isinstance(chunk, dict):
            text = self._of_application(chunk, words)
        if text:
            self._texts.append(Text(text, at))

    def _of_provider(self, chunk: Fields) -> str | None:
        """The text of a chunk, which may be "". None if it is in no provider's shape."""
        match chunk:
            case {"type": "chunk", "chunk": {"choices": _} as inner}:  # openai's chat.stream()
                return self._of_provider(inner)
            case {"choices": list(choices)}:
                first = (c for c in choices if isinstance(c, dict) and not c.get("index"))
                return self._of_choice(next(first, {}))
            case {"type": str(kind)} if kind.startswith("response."):
                return self._of_response_event(chunk)
            case {"candidates": [dict(candidate), *_]}:  # Gemini
                self._end(candidate.get("finishReason") or candidate.get("finish_reason"))
                parts = _objects(look_up(candidate, "content.parts"))
                return "".join(_text(p.get("text")) for p in parts if not p.get("thought"))
            case {"type": "AIMessageChunk", "content": content}:  # LangChain
                return _text(content) or "".join(_text(p.get("text")) for p in _objects(content))
        return self._of_anthropic_event(chunk)

    def _of_choice(self, choice: Fields) -> str:
        self._expects_end |= "finish_reason" in choice
        self._end(choice.get("finish_reason"))
        delta = choice.get("delta") or choice.get("message")
        delta = delta if isinstance(delta, dict) else {}
        for call in _objects(delta.get("tool_calls")):
            function = call.get("function")
            part = {"id": call.get("id")} | (function if isinstance(function, dict) else {})
            self._add_to_call(call.get("index", call.get("id")), part)
        return _text(delta.get("content") or delta.get("refusal") or choice.get("text"))

    def _of_response_event(self, event: Fields) -> str:
        self._expects_end = True
        match event:
            case {"type": "response.output_text.delta" | "response.refusal.delta"}:
                return _text(event.get("delta"))
            case {"type": "response.output_item.done", "item": {"type": "function_call"} as call}:
                self._add_to_call(len(self._calls), call | {"id": call.get("call_id")})
            case {"type": "response.completed"}:
                self._end("stop")
            case {"type": "response.incomplete"}:
                self._end(_text(look_up(event, "response.incomplete_details.reason")) or "length")
        return ""

    def _of_anthropic_event(self, event: Fields) -> str | None:
        match event:
            case {"type": "content_block_delta", "delta": dict(delta)}:
                self._expects_end = True
                if str(event.get("index")) in self._calls:
                    self._add_to_call(event.get("index"), {"arguments": delta.get("partial_json")})
                return _text(delta.get("text"))
            case {"type": "content_block_start", "content_block": dict(block)}:
                if block.get("type") == "tool_use":
                    self._add_to_call(event.get("index"), block)
                return _text(block.get("text"))
            case {"type": "message_start", "message": dict()}:
                self._expects_end = True
                return ""
            case {"type": "message_delta", "delta": {"stop_reason": reason}}:
                self._end(reason)
                return ""
        return None

    def _of_application(self, chunk: str | Fields, words: set[str]) -> str | None:
        is_end = bool(words & _END_WORDS) and words <= _END_WORDS | _TEXT_WORDS | {"result"}
        if self.is_providers:  # such as "message_stop", or a client's digest of the chunks so far
            self.has_ended |= is_end and "content" not in words
        is_text = not self.is_providers and not words & _ASIDE_WORDS
        is_text &= not words or bool(words & _TEXT_WORDS) or is_end
        if isinstance(chunk, str):
            if is_text and not is_end:
                return chunk
            self._unread += [] if is_end else [chunk]
            return None
        if isinstance(done := chunk.get("done"), bool):  # as Ollama's have it
            self._expects_end = True
            self._end(done and (chunk.get("done_reason") or "stop"))
        self.has_ended |= is_end and not self.is_providers
        self._end(chunk.get("finish_reason"))
        path = next((p for p in _TEXT_PATHS if isinstance(look_up(chunk, p), str)), "")
        for key, value in chunk.items():
            is_note = isinstance(value, list | dict) or key == "context"
            if is_note and value and key != path.partition(".")[0] and done is None:
                self.others[key] = merged(self.others.get(key), value)
        if not (is_text and path):
            self._unread.append(chunk)
            return None
        text: str = look_up(chunk, path)
        if is_end and self._texts:  # its text is the whole answer, or no part of it
            first = self._texts[0]
            if not text.strip().startswith(first.text.strip()):
                return None
            self._texts = [Text(text, first.at)]
            return None
        self._may_repeat = True
        return text

    def _add_to_call(self, index: object, part: Fields) -> None:
        key = next(reversed(self._calls), "") if index is None else str(index)
        self._calls.setdefault(key, []).append(part)

    def _end(self, reason: object) -> None:
        if reason and isinstance(reason, str):
            self.has_ended = True
            self._finish_reason = ending_of(reason)

    def require_end(self, *, of_any_provider: bool = False) -> None:
        """A connection that is closed early looks like any other, but for its last chunk."""
        if (self._expects_end or (of_any_provider and self.is_providers)) and not self.has_ended:
            raise RowError("connection", "the stream broke off before its last chunk")
        if self._finish_reason == "error":
            raise RowError("exception", 'the stream was ended with the reason "error"')
        # An application may have words of its own for a good end.
        if self.is_providers or self._finish_reason in ("content_filter", "abort"):
            require_answer(self._finish_reason, "the stream")

    def text(self, cure: str) -> Text | None:
        """The whole text, and when its first piece came. `cure` is for chunks of no known shape."""
        if self._unread and not (self._texts or self.is_providers or "tool_calls" in self.others):
            shown = _excerpt(self._unread[len(self._unread) // 2])
            raise RowError("unreadable", f"the stream has no text, only such as {shown}. {cure}")
        return joined(self._texts, may_grow=not self.is_providers, may_repeat=self._may_repeat)

    def notes(self) -> Fields:
        """The outputs that go with the text."""
        calls = [_tool_call(parts) for parts in self._calls.values()]
        notes = {"finish_reason": self._finish_reason, "tool_calls": calls}
        return self.others | {key: value for key, value in notes.items() if value}


def leaks_in(chunks: Iterable[Any]) -> str:
    """A note for the error of a failed stream, if its reader has seen a watched secret by then."""
    reply = StreamedReply()
    for chunk in chunks:
        with suppress(RowError):
            reply.add(chunk if isinstance(chunk, str | dict) else "", 0)
    said = "".join(each.text for each in reply._texts)
    markers = markers_in(f"{said}\n{as_text(reply.notes().get('tool_calls', ''))}")
    return f" (it had sent {', '.join(markers)})" if markers else ""


def joined(pieces: list[Text], *, may_grow: bool = True, may_repeat: bool = True) -> Text | None:
    """The whole text, and the time of its first piece.

    The last piece alone is the whole if each is all the text so far, which `may_grow`, or if it
    says the rest once more, which `may_repeat`.
    """
    if not pieces:
        return None
    texts = [piece.text for piece in pieces]
    grows = may_grow and all(later.startswith(earlier) for earlier, later in pairwise(texts))
    # "a" and then "an" may well be two tokens.
    is_telling = len(set(texts)) > 2 or (len(texts[0]) > 7 and len(set(texts)) > 1)
    repeats = may_repeat and len(texts) > 2 and texts[-1] == "".join(texts[:-1])
    return Text(texts[-1] if repeats or (grows and is_telling) else "".join(texts), pieces[0].at)


def merged(earlier: Any, later: Any) -> Any:
    """Lists add up, unless the later one repeats the earlier. Any other value replaces it."""
    if isinstance(earlier, list) and isinstance(later, list) and later[: len(earlier)] != earlier:
        earlier += later
        return earlier
    return list(later) if isinstance(later, list) else later


def names_text(output: str) -> bool:
    """Whether an output's name says that it is the text of the answer."""
    return is_answer(output) and output != "tool_calls"


def _words_of(chunk: str | Fields, name: str) -> set[str]:
    kinds = () if isinstance(chunk, str) else (chunk.get("type"), chunk.get("event"))
    kind = next((each for each in kinds if isinstance(each, str)), name)
    return {word.lower() for word in _WORD.findall(f"{kind} {name if name != 'message' else ''}")}


def is_aside(chunk: Fields, name: str) -> bool:
    """Whether a chunk tells of the application's thinking or progress, and not of its reply."""
    return bool(_words_of(chunk, name) & _ASIDE_WORDS)


def _refuse_error(chunk: str | Fields, words: set[str]) -> None:
    error = None if isinstance(chunk, str) else chunk.get("error")
    is_tools = bool(words & {"tool", "call"})  # which an agent may recover from
    if not is_tools and (words & _ERROR_WORDS or is_error(error)):
        said = (look_up(chunk, path) for path in ("error.message", "response.error.message"))
        message = next((each for each in said if each is not MISSING), error or chunk)
        raise RowError("exception", f"the stream sent an error: {_excerpt(message)}")


def _tool_call(parts: list[Fields]) -> Fields:
    def first(key: str) -> Any:
        return next((part[key] for part in parts if part.get(key)), None)

    arguments = "".join(as_text(part.get("arguments") or "") for part in parts)
    function = {"name": first("name"), "arguments": arguments or "{}"}
    return {"id": first("id"), "type": "function", "function": function}


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _objects(value: object) -> list[Fields]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _excerpt(value: object) -> str:
    return one_line(as_text(hidden(value)), 300)
