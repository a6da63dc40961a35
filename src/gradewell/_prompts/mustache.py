"""Mustache templates, as Prompty files may have them.

Chevron, which Prompty itself uses, cuts the text into tags. Its renderer is not used: it escapes
HTML, reads partials from the disk, and takes a string's methods, such as `title`, for fields.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from chevron import ChevronError
from chevron.tokenizer import tokenize

from gradewell._core.errors import InputError, warn
from gradewell._data.paths import MISSING, value_at

_MOST_NESTED = 20
_CALL = re.compile(r"(_\w+)\((.*)\)")  # of a function of ours, such as the one that shows an image


class Tag(NamedTuple):
    kind: str  # "literal", "section", "inverted section", or one that prints a value
    key: str
    body: list["Tag"]

    @property
    def name(self) -> str:
        """The first name of its key, which is "" for `{{.}}`."""
        call = _CALL.fullmatch(self.key)
        return (call[2].strip() if call else self.key).partition(".")[0]


class MustacheTemplate:
    """A parsed template. `variables`, `tested` and `taken_apart` are as in a ChatTemplate.

    A name inside a section may be a field of its items, or an input. It counts as an input only
    if it is `declared`, or if nothing is.
    """

    def __init__(
        self, source: str, *, origin: str, declared: Collection[str] = (), allow_gaps: bool = False
    ) -> None:
        self._tags = _parsed(source, origin)
        self._allow_gaps = allow_gaps
        self.tags = list(_walk(self._tags))
        outer = list(_walk(self._tags, into=("inverted section",)))
        inner = {tag.name for tag in self.tags} - {tag.name for tag in outer}
        inner = inner & set(declared) if declared else inner
        self.variables = frozenset({tag.name for tag in outer} | inner) - {""}
        tested, taken_apart = set(inner), set()
        for tag in self.tags:
            names = {each.name for each in _walk(tag.body)}
            is_section = tag.kind == "section"
            # Such as {{#context}}Notes: {{context}}{{/context}}, which is no loop.
            guards_itself = is_section and tag.key in names
            if guards_itself or (is_section and not names) or tag.kind == "inverted section":
                tested.add(tag.name)
            if "." in tag.key or (is_section and not guards_itself):
                taken_apart.add(tag.name)
        self.tested, self.taken_apart = self.variables & tested, self.variables & taken_apart

    def render(self, values: Mapping[str, Any]) -> str:
        return "".join(self._texts(self._tags, [values]))

    def _texts(self, tags: list[Tag], scopes: list[Any]) -> Iterator[str]:
        for tag in tags:
            if tag.kind == "literal":
                yield tag.key
                continue
            value = _value(tag.key, scopes)
            is_empty = value is MISSING or not value
            if tag.kind == "inverted section":
                yield from self._texts(tag.body if is_empty else [], scopes)
            elif tag.kind == "section":
                items = [] if is_empty else value if isinstance(value, list | tuple) else [value]
                for item in items:
                    yield from self._texts(tag.body, [*scopes, item])
            elif value is not MISSING:
                yield "" if value is None else str(value)
            elif self._allow_gaps:
                warn(f"A prompt was sent with a gap in it: {tag.key!r} is undefined.")
            else:
                raise LookupError(f"{tag.key!r} is undefined")


def _parsed(source: str, origin: str) -> list[Tag]:
    bodies: list[list[Tag]] = [[]]
    try:
        tokens = list(tokenize(source))
    except (ChevronError, IndexError, ValueError) as error:
        said = str(error) if isinstance(error, ChevronError) else "a tag is empty"
        # Chevron's line numbers pass over the lines that hold only a tag.
        fault = " ".join(re.sub(r"(was opened )?(at )?line \d+$", "", said).split())
        raise InputError(f"{origin}: the template is wrong: {fault}") from None
    for kind, key in tokens:
        if kind == "partial":
            raise InputError(f"{origin}: a prompt cannot load the file {key}. Paste its text in.")
        if kind == "end":
            bodies.pop()
        elif kind != "set delimiter":
            bodies[-1].append(tag := Tag(kind, key, []))
            if kind.endswith("section"):
                bodies.append(tag.body)
        if len(bodies) > _MOST_NESTED:
            raise InputError(f"{origin}: the template is nested too deeply. Flatten it.")
    return bodies[0]


def _walk(
    tags: list[Tag], into: Collection[str] = ("section", "inverted section")
) -> Iterator[Tag]:
    for tag in tags:
        if tag.kind != "literal":
            yield tag
        if tag.kind in into:
            yield from _walk(tag.body, into)


def _value(key: str, scopes: list[Any]) -> Any:
    """What a key names, in the innermost scope that has its first name."""
    if key == ".":
        return scopes[-1] if scopes[1:] else MISSING
    if (call := _CALL.fullmatch(key)) and callable(function := scopes[0].get(call[1])):
        argument = _value(call[2].strip(), scopes)
        return MISSING if argument is MISSING else function(argument)
    name, *fields = key.split(".")
    found = (each[name] for each in reversed(scopes) if isinstance(each, Mapping) and name in each)
    value = next(found, MISSING)
    for field in fields:
        is_index = isinstance(value, list | tuple) and field.isdecimal()
        value = value_at(value, (int(field) if is_index else field,))
    return value
