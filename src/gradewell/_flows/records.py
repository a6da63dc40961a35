"""JSON that a flow's code may read as the objects that it would have had in promptflow."""

from typing import Any

from gradewell._core.chat import ChatReply


class Record(dict[str, Any]):
    """Reads by key and by attribute: `reply.choices[0].message`."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]


def with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return Record({key: with_attributes(item) for key, item in value.items()})
    return [with_attributes(item) for item in value] if isinstance(value, list) else value


def message_of(reply: ChatReply) -> Record:
    calls = with_attributes(reply.tool_calls)
    return Record(role="assistant", content=reply.text or None, tool_calls=calls)
