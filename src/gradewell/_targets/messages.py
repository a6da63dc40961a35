"""A model target's whole chat: messages whose texts are templates, or a row's own list."""

from gradewell._core.chat import ChatMessage
from gradewell._core.values import Fields, to_json_value
from gradewell._prompts.messages import MessageTemplates, messages_in_data
from gradewell._targets.templates import RowTemplate


class RowMessages:
    def __init__(self, given: object) -> None:
        """`given` is the messages, or the path of the column that holds them."""
        self._source: RowTemplate | MessageTemplates
        if isinstance(given, str):
            self._source = _template(given if "{{" in given else "{{" + given + "}}")
        else:
            self._source = MessageTemplates(to_json_value(given), "messages", _template)
        self.paths = self._source.paths

    def render(self, item: Fields) -> list[ChatMessage]:
        if isinstance(self._source, MessageTemplates):
            return self._source.render(item)
        return messages_in_data(self._source.value(item), ", ".join(self.paths))


def _template(text: str) -> RowTemplate:
    return RowTemplate(text, "messages")
