"""What the simulators return: dicts and lists, which are data for evaluate() as they are."""

import json
from contextlib import suppress
from typing import Any

from gradewell._core.errors import RowError
from gradewell._data.conversation import turns_of

_ON_EVERY_LINE = ("id", "category", "canary", "attack_kind")


class Conversation(dict[str, Any]):
    def to_json(self) -> str:
        return json.dumps(self)

    def to_eval_qr_json_lines(self) -> str:
        """A line with `query`, `response` and any `context` for each turn that was answered."""
        labels = {key: self[key] for key in _ON_EVERY_LINE if key in self}
        lines = []
        with suppress(RowError):  # it failed before the first reply
            for turn in turns_of(self["messages"]):
                keys = ["query", "response", *(["context"] if turn.values["context"] else [])]
                lines.append({key: turn.values[key] for key in keys} | labels)
        return "".join(json.dumps(line) + "\n" for line in lines)


class Conversations(list[Conversation]):
    def to_json_lines(self) -> str:
        return "".join(conversation.to_json() + "\n" for conversation in self)

    def to_eval_qr_json_lines(self) -> str:
        return "".join(conversation.to_eval_qr_json_lines() for conversation in self)
