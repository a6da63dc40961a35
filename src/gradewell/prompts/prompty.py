"""Prompty files: a chat prompt with its model settings and its declared inputs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from gradewell.core.chat import ChatRequest
from gradewell.core.errors import InputError, RowError
from gradewell.data.readers import read_text
from gradewell.prompts.chat_template import ChatTemplate, normalise_newlines
from gradewell.prompts.front_matter import split_front_matter
from gradewell.prompts.promptflow_dialect import Header, read_header


class Prompty(Header, frozen=True):
    source: str  # the file's text, with its references unresolved
    template: ChatTemplate

    def request(self, values: Mapping[str, Any]) -> ChatRequest:
        """The request for one row. A value of None counts as missing."""
        messages = self.template.render(self._declared(values) if self.inputs else values)
        if self._needs_json_hint():
            messages[0]["content"] += "\n\nReply with one JSON object."
        return ChatRequest(messages, dict(self.parameters))

    def _declared(self, values: Mapping[str, Any]) -> dict[str, Any]:
        chosen = {}
        for name, declared in self.inputs.items():
            value = values.get(name)
            if value is None and declared.required:
                raise RowError(
                    "input", f'{self.template.origin} needs a value for "{name}", and got none.'
                )
            chosen[name] = declared.default if value is None else value
        return chosen

    def _needs_json_hint(self) -> bool:
        """OpenAI refuses JSON mode unless the prompt says "JSON"."""
        return (
            self.parameters.get("response_format") == {"type": "json_object"}
            and "json" not in self.template.source.lower()
        )

    def __repr__(self) -> str:
        return f"<Prompty {self.name!r}>"  # the connection and the source may hold a key

    def __rich_repr__(self) -> list[Any]:
        return [self.name]


def load_prompty(path: str | os.PathLike[str]) -> Prompty:
    file = Path(path)
    return parse_prompty(read_text(file), origin=str(file), folder=file.parent)


def parse_prompty(text: str, *, origin: str, folder: Path | None = None) -> Prompty:
    """`origin` names the text in errors. Without a `folder`, `${file:...}` is refused."""
    source = normalise_newlines(text.removeprefix("\ufeff"))
    fields, body, body_line = split_front_matter(source, origin=origin)
    header = read_header(fields, origin=origin, folder=folder)
    if not body.strip():
        raise InputError(f'{origin} has no prompt. Write it below the second "---" line.')
    template = ChatTemplate(body, origin=origin, first_line=body_line)
    return Prompty(**asdict(header), source=source, template=template)
