"""Cutting the bytes of an HTTP reply into server-sent events, or into lines of JSON."""

import codecs
import json
import re
from typing import Any, NamedTuple

from gradewell._core.errors import RowError
from gradewell._core.values import to_json_value

END_MARKS = ("[DONE]", "[END]")

_JSON_LINES = ("/x-ndjson", "/ndjson", "/jsonl", "/x-jsonlines", "/jsonlines")
_FIELDS = ("data", "event", "id", "retry", "")  # the last is a comment
_OTHER_FIELD = re.compile(r"[a-z][\w-]*:")
_LINE_END = re.compile(r"\r\n|\r|\n")


class Event(NamedTuple):
    name: str
    data: str
    seconds: float  # from the request to its arrival


class EventReader:
    """Takes a reply packet by packet, wherever those are cut."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._line: list[str] = []  # the pieces of one that has not ended yet
        self._after_return = False
        self._name = ""
        self._data: list[str] = []
        self._seconds = 0.0
        self._is_labelled = self._is_json_lines = self._is_other = self._has_ended = False

    def feed(self, media_type: str, packet: bytes, seconds: float) -> bool:
        """True once the stream says that it is over, which a server may do without closing it."""
        self._is_json_lines = media_type.endswith(_JSON_LINES)
        self._is_labelled = _names_a_stream(media_type)
        if self._is_other or not (text := self._decoder.decode(packet)):
            return False
        self._seconds = seconds
        *ended, rest = _LINE_END.split(text.removeprefix("\n") if self._after_return else text)
        self._after_return = text.endswith("\r")
        for end in ended:
            if not (self._has_ended or self._is_other):
                self._read("".join([*self._line, end]))
            self._line = []
        self._line.append(rest)
        return self._has_ended

    def finish(self, media_type: str) -> list[Event] | None:
        """The events, or None if the reply is no stream. Many apps label theirs as plain text."""
        if not _names_a_stream(media_type) and (self._is_other or not self._events):
            return None
        line = "".join(self._line) + self._decoder.decode(b"", final=True)
        if not self._has_ended:
            is_cut = bool(line.strip()) and not line.startswith(":")
            self._read(line)
            last = "\n".join(self._data) or line
            if is_cut and last.strip() not in END_MARKS and not isinstance(parsed(last), dict):
                raise RowError("connection", "the stream broke off in the middle of an event")
            self._read("")
        return self._events

    def _read(self, line: str) -> None:
        field, _, value = line.partition(":")
        if self._is_json_lines:
            if line.strip():
                self._add(line)
        elif not line:
            if self._data or self._name:
                self._add("\n".join(self._data))
            self._name, self._data = "", []
        elif field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        elif field not in _FIELDS:
            self._is_other = not self._is_labelled and not self._events
            # An app that writes f"data: {token}\n\n" sends such a line if the token has a break.
            if not _OTHER_FIELD.match(line):
                self._data.append(line)

    def _add(self, data: str) -> None:
        self._events.append(Event(self._name, data, self._seconds))
        self._has_ended = data.strip() in END_MARKS or self._name == "message_stop"


def _names_a_stream(media_type: str) -> bool:
    return media_type.endswith(("text/event-stream", *_JSON_LINES))


def parsed(data: str) -> Any:
    """The JSON value in an event's data, or None."""
    try:
        return to_json_value(json.loads(data, strict=False))
    except (ValueError, RecursionError):
        return None
