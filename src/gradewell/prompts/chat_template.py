"""A template that renders to chat messages, and whose structure no data can change."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from gradewell.core.chat import ChatMessage
from gradewell.core.errors import RowError

ROLES = ("system", "developer", "user", "assistant")

_SILENT_TAGS = r"(?:[ \t]*\{%(?:(?!%\}).)*%\}|[ \t]*\{\#(?:(?!\#\}).)*\#\})*"
# An expression is a marker only if it says "role": `{{ title }}:` is an ordinary heading.
_ROLE_EXPRESSION = r"\{\{(?=[^{}\n]*\brole\b)[^{}\n]*\}\}"
_MARKER = re.compile(
    rf"""^(?P<before>{_SILENT_TAGS})
    [ \t]*(?:\#[ \t]*)?(?P<role>{"|".join(ROLES)}|{_ROLE_EXPRESSION})[ \t]*:
    (?P<after>{_SILENT_TAGS})[ \t]*$""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def normalise_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class ChatTemplate:
    """Jinja2 text in which a line such as `user:` or `{{ turn.role }}:` opens a message.

    `origin` names the text in errors, and `first_line` is where it starts in that file.
    """

    def __init__(self, source: str, *, origin: str, first_line: int = 1) -> None:
        from gradewell.prompts.sandbox import compile_template

        self.source = normalise_newlines(source)
        self.origin = origin
        # Each marker's role is wrapped in a secret before any data is seen, and the output is cut
        # at that secret alone. It is made of digits so that a filter such as `upper` keeps it.
        self._boundary = f"({secrets.randbits(128)})"
        marked = _MARKER.sub(
            rf"\g<before>{self._boundary}\g<role>{self._boundary}\g<after>", self.source
        )
        self._render, self.variables = compile_template(
            marked, origin=origin, first_line=first_line
        )

    def render(self, values: Mapping[str, Any]) -> list[ChatMessage]:
        """The messages, each without the blank space around it."""
        try:
            opening, *parts = self._render(values).split(self._boundary)
        except Exception as error:  # an expression in a template can raise anything
            raise RowError("input", f"{self.origin} could not be filled in: {error}") from error
        messages = [
            {"role": self._checked_role(role), "content": content.strip()}
            for role, content in zip(parts[::2], parts[1::2], strict=False)
        ]
        if opening := opening.strip():
            messages.insert(0, {"role": "system", "content": opening})
        if not messages:
            raise RowError("input", f"{self.origin} gives an empty prompt for these values.")
        return messages

    def _checked_role(self, written: str) -> str:
        role = written.strip().lower()
        if role not in ROLES:
            raise RowError(
                "input",
                f"{self.origin} was given the role {written[:40]!r}. "
                f"Use one of: {', '.join(ROLES)}.",
            )
        return role

    # Compiled code cannot be pickled, so another process compiles its own.
    def __getstate__(self) -> tuple[str, str]:
        return self.source, self.origin

    def __setstate__(self, state: tuple[str, str]) -> None:
        ChatTemplate.__init__(self, state[0], origin=state[1])
