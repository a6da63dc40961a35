"""A template that renders to chat messages, and whose structure no data can change."""

import base64
import mimetypes
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gradewell._core.chat import ChatMessage
from gradewell._core.errors import InputError, RowError

ROLES = ("system", "developer", "user", "assistant")

_SILENT_JINJA_TAGS = r"(?:[ \t]*\{%(?:(?!%\}).)*%\}|[ \t]*\{\#(?:(?!\#\}).)*\#\})*"
_SILENT_MUSTACHE_TAGS = r"(?:[ \t]*\{\{[\#^/!][^{}\n]*\}\})*"
# An expression is a marker only if it says "role": `{{ title }}:` is an ordinary heading.
_ROLE_EXPRESSION = r"\{\{(?=[^{}\n]*\brole\b)[^{}\n]*\}\}"
_JINJA_MARKER, _MUSTACHE_MARKER = (
    re.compile(
        rf"""^(?P<before>{silent_tags})
    [ \t\xa0]*(?:\#[ \t\xa0]*)?(?P<role>{"|".join(ROLES)}|{_ROLE_EXPRESSION})
    (?:\[(?P<attributes>[ \t]*\w+[ \t]*=.*)\])?[ \t\xa0]*:
    (?P<after>{silent_tags})[ \t\xa0]*$""",
        re.IGNORECASE | re.MULTILINE | re.VERBOSE,
    )
    for silent_tags in (_SILENT_JINJA_TAGS, _SILENT_MUSTACHE_TAGS)
)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^,]*))""")
_MARKDOWN_IMAGE = re.compile(r"!\[ *image *\]\( *\{\{-?([^{}\n]+?)-?\}\} *\)", re.IGNORECASE)
_SHOW_IMAGE = "_show_image"

_URL = re.compile(r"https?://\S+|data:image/[\w.+-]+;base64,[\w+/=\s-]+", re.I)
_PROMPTFLOW_FORM = re.compile(r"data:(image/[\w.+*-]+);(path|base64|url)\s*:\s*(.+)", re.DOTALL)


def normalise_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _Thread(list[ChatMessage]):
    """Messages that a template may loop over, or print to put them in its place."""

    printed = ""

    def __str__(self) -> str:
        return self.printed


class ChatTemplate:
    """Jinja2 text in which a line such as `user:` or `{{ turn.role }}:` opens a message.

    `origin` names the text in errors, and `first_line` is where it starts in that file. With
    `markdown_images`, `![image]({{ x }})` in the source shows x as an image. With `allow_gaps`,
    printing a missing value gives a warning, not an error. With `is_mustache` the text is Mustache,
    and `declared` are the inputs that its file lists.

    Attributes:
        variables: The names that it reads.
        tested: Those that it may do without.
        taken_apart: Those that it needs as more than text.
    """

    def __init__(
        self,
        source: str,
        *,
        origin: str,
        first_line: int = 1,
        markdown_images: bool = False,
        allow_gaps: bool = False,
        is_mustache: bool = False,
        declared: Collection[str] = (),
    ) -> None:
        self.source = normalise_newlines(source)
        self.origin = origin
        self._options = {
            "markdown_images": markdown_images,
            "allow_gaps": allow_gaps,
            "is_mustache": is_mustache,
            "declared": tuple(declared),
        }
        self.is_mustache = is_mustache
        # Each marker is wrapped in a secret before any data is seen, and the output is cut at the
        # secrets alone. They are made of digits so that a filter such as `upper` keeps them.
        self._role_cut, self._image_cut, self._thread_cut = (
            f"({secrets.randbits(128)})" for _ in range(3)
        )
        cut = self._role_cut
        marked = (_MUSTACHE_MARKER if is_mustache else _JINJA_MARKER).sub(
            rf"\g<before>{cut}\g<role>{cut}\g<attributes>{cut}\g<after>", self.source
        )
        if markdown_images:
            marked = _MARKDOWN_IMAGE.sub(rf"{{{{ {_SHOW_IMAGE}(\1) }}}}", marked)
        self._render: Callable[[Mapping[str, Any]], str]
        if is_mustache:
            from gradewell._prompts.mustache import MustacheTemplate

            parsed = MustacheTemplate(
                marked, origin=origin, declared=declared, allow_gaps=allow_gaps
            )
            self._render, names = parsed.render, parsed.variables
            self.tested, self.taken_apart = parsed.tested, parsed.taken_apart
        else:
            from gradewell._prompts.sandbox import compile_template, uses_of_names

            self._render, names = compile_template(
                marked, origin=origin, first_line=first_line, allow_gaps=allow_gaps
            )
            self.tested, self.taken_apart = uses_of_names(marked)
        self.variables = names - {_SHOW_IMAGE}

    def render(
        self, values: Mapping[str, Any], kinds: Mapping[str, str | None] | None = None
    ) -> list[ChatMessage]:
        """The messages, each without the blank space around it.

        A value whose kind is "image" or "thread" is printed as an image, or as messages.
        """
        kinds = kinds or {}
        try:
            shown = {name: self._shown(value, kinds.get(name)) for name, value in values.items()}
            text = self._render(shown | {_SHOW_IMAGE: self._image})
            messages = list(self._messages(text))
        except RowError:
            raise
        except Exception as error:  # an expression in a template can raise anything
            raise RowError("input", f"{self.origin} could not be filled in: {error}") from error
        if not messages:
            raise RowError("input", f"{self.origin} gives an empty prompt for these values.")
        return messages

    def _shown(self, value: Any, kind: str | None) -> Any:
        if kind == "thread":
            return self._thread(value or [])
        return self._image(value) if kind == "image" and value else value

    def _image(self, value: Any) -> str:
        if isinstance(value, str) and (not value or value.startswith(self._image_cut)):
            return value
        return f"{self._image_cut}{_image_url(value)}{self._image_cut}"

    def _thread(self, value: Any) -> _Thread:
        if isinstance(value, str):  # a spreadsheet holds it as JSON in a cell
            value = msgspec.json.decode(value) if value.lstrip().startswith(("[", "{")) else None
        if isinstance(value, dict):
            value = value.get("messages")
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise ValueError('a thread must look like [{"role": ..., "content": ...}, ...]')
        thread = _Thread(value)
        messages = [
            {
                "role": self._checked_role(str(item.get("role"))),
                "content": item.get("content") or "",
            }
            for item in value
        ]
        # In hexadecimal, which no filter that changes case or trims can spoil.
        thread.printed = self._thread_cut + msgspec.json.encode(messages).hex() + self._thread_cut
        return thread

    def _messages(self, text: str) -> Iterator[ChatMessage]:
        opening, *parts = text.split(self._role_cut)
        if opening.strip():
            yield from self._section({"role": "system"}, opening)
        for role, attributes, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            head = {"role": self._checked_role(role)}
            for key, *spellings in _ATTRIBUTE.findall(attributes):
                if key == "name":  # the only one that a chat API takes
                    head.setdefault(key, "".join(spellings).strip())
            yield from self._section(head, content)

    def _section(self, head: ChatMessage, text: str) -> Iterator[ChatMessage]:
        pieces = text.split(self._thread_cut)
        for index, piece in enumerate(pieces):
            if index % 2:
                yield from msgspec.json.decode(bytes.fromhex(piece))
            elif piece.strip() or len(pieces) == 1:
                yield head | {"content": self._content(piece)}

    def _content(self, text: str) -> str | list[dict[str, Any]]:
        pieces = [piece.strip() for piece in text.split(self._image_cut)]
        if len(pieces) == 1:
            return pieces[0]
        return [
            {"type": "image_url", "image_url": {"url": piece}}
            if index % 2
            else {"type": "text", "text": piece}
            for index, piece in enumerate(pieces)
            if piece
        ]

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
    def __getstate__(self) -> tuple[str, str, dict[str, Any]]:
        return self.source, self.origin, self._options

    def __setstate__(self, state: tuple[str, str, dict[str, Any]]) -> None:
        ChatTemplate.__init__(self, state[0], origin=state[1], **state[2])


def _image_url(value: Any) -> str:
    """An image as a URL that a chat API takes. Only a prompt's own file may name a file to read."""
    text = _as_one_line(value)
    if form := _PROMPTFLOW_FORM.fullmatch(text):
        media_type, source, content = form.groups()
        text = {"url": content, "base64": f"data:{media_type};base64,{content}"}.get(source, "")
    if not _URL.fullmatch(text):
        raise ValueError(
            "an image must be an http(s) URL or data:image/png;base64,... "
            "A path in the data is never read."
        )
    return text


def with_image_read(value: Any, *, origin: str, folder: Path | None) -> Any:
    """A default or a sample value, with `data:image/png;path: FILE` replaced by the image."""
    form = _PROMPTFLOW_FORM.fullmatch(_as_one_line(value))
    if form is None or form[2] != "path" or folder is None:
        return value
    try:
        content = base64.b64encode((folder / form[3]).read_bytes()).decode()
    except OSError as error:
        raise InputError(f"{origin}: the image {form[3]} is unreadable: {error.strerror}") from None
    return f"data:{mimetypes.guess_type(form[3])[0] or form[1]};base64,{content}"


def _as_one_line(value: Any) -> str:
    """promptflow also writes an image as {"data:image/png;url": "..."}."""
    if isinstance(value, dict) and len(value) == 1:
        [(key, content)] = value.items()
        return f"{key}: {content}"
    return value.strip() if isinstance(value, str) else ""
