"""The Jinja2 sandbox that prompts are compiled in, and its own filters."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedEnvironment

from gradewell._core.errors import InputError, warn
from gradewell._core.secrets import hidden
from gradewell._core.values import as_text, to_json_value
from gradewell._text.novelty import novel_words

_CODE_LENGTH = 8
_LIST_FILTERS = ("join", "first", "last", "length", "count", "map", "sort", "items", "tojson")
_FILE_TAGS = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)


def fence(value: object, name: str = "text") -> str:
    """The value, unchanged, between two tags that it cannot contain.

    The code in the tags comes from the text, not from chance, so that equal rows make equal
    requests and can be cached.
    """
    text = _text(value)
    hasher = hashlib.sha256(text.encode("utf-8", "surrogatepass"))
    # A code this short can be found by brute force, so one that the text holds is passed over.
    while (code := hasher.hexdigest()[:_CODE_LENGTH]) in text:
        hasher.update(b"\0")
    return f"<{name}-{code}>\n{text}\n</{name}-{code}>"


def words_not_in(value: object, source: object) -> str:
    """The value's words that the source lacks, with commas between."""
    # A secret would no longer be recognised once it is cut into words.
    return ", ".join(novel_words(hidden(_text(value)), hidden(_text(source))))


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | Undefined) else as_text(to_json_value(value))


class _Absent(StrictUndefined):
    """A missing value may be tested or looped over, but printing one must not leave a gap."""

    __slots__ = ()
    __bool__ = Undefined.__bool__  # type: ignore[assignment]
    __iter__ = Undefined.__iter__  # type: ignore[assignment]
    __eq__ = Undefined.__eq__  # type: ignore[assignment]
    __ne__ = Undefined.__ne__  # type: ignore[assignment]
    __hash__ = Undefined.__hash__  # type: ignore[assignment]


class _Gap(Undefined):
    """promptflow prints a missing value as nothing, and some of its files count on that."""

    __slots__ = ()

    def __str__(self) -> str:
        warn(f"A prompt was sent with a gap in it: {self._undefined_message}.")
        return ""


# Immutable, because every evaluator of a row is handed the same lists and dicts.
_ENVIRONMENT = ImmutableSandboxedEnvironment(
    trim_blocks=True, keep_trailing_newline=True, undefined=_Absent
)
# promptflow's templates may call `append`, so they are rendered with copies.
_WITH_GAPS = SandboxedEnvironment(trim_blocks=True, keep_trailing_newline=True, undefined=_Gap)
for _each in (_ENVIRONMENT, _WITH_GAPS):
    _each.filters |= {"fence": fence, "words_not_in": words_not_in}


def _copied(value: Any) -> Any:
    """Lists, dicts and sets at any depth, each of its own class."""
    if not isinstance(value, dict | list | set):
        return value
    clone: Any = copy.copy(value)
    if not isinstance(value, set):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            clone[key] = _copied(item)
    return clone


@contextmanager
def template_errors(origin: str, first_line: int) -> Iterator[None]:
    """Turn Jinja2's complaints into errors that name the file and the line."""
    try:
        yield
    except TemplateSyntaxError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{origin}, line {line}: the template is wrong: {error.message}") from None
    except (RecursionError, SyntaxError):  # Python's own limits on the code that Jinja2 writes
        raise InputError(f"{origin}: the template is nested too deeply. Flatten it.") from None


def compile_template(
    source: str, *, origin: str, first_line: int, allow_gaps: bool = False
) -> tuple[Callable[[Mapping[str, Any]], str], frozenset[str]]:
    """A function that renders the source, and the names that it reads."""
    with template_errors(origin, first_line):
        tree = _ENVIRONMENT.parse(source)
        for tag in tree.find_all(_FILE_TAGS):
            raise TemplateSyntaxError("A prompt cannot load a file. Paste its text in.", tag.lineno)
        variables = frozenset(meta.find_undeclared_variables(tree))
        if not allow_gaps:
            template = _ENVIRONMENT.from_string(source)
            template.globals = dict(template.globals)  # each render copies it; a ChainMap is slow
            return template.render, variables
        template = _WITH_GAPS.from_string(source)
        return lambda values: template.render(_copied(dict(values))), variables


def uses_of_names(source: str) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a valid source may do without, and those that it needs as more than text."""
    tested: list[nodes.Node] = []
    taken_apart: list[nodes.Node | None] = []
    for node in _ENVIRONMENT.parse(source).find_all(nodes.Node):
        match node:
            case nodes.If(test=test) | nodes.CondExpr(test=test):
                tested += _asked_for(test)
            case nodes.Filter(name="default" | "d", node=nodes.Name() as name):
                tested.append(name)
            case nodes.For():
                taken_apart += [node.iter, *node.iter.find_all(nodes.Name)]
            case nodes.Getattr() | nodes.Getitem():
                taken_apart.append(node.node)
            case nodes.Filter() if node.name in _LIST_FILTERS:
                taken_apart.append(node.node)
            case nodes.Call():
                taken_apart += node.args
    return _names(tested), _names(taken_apart)


def _asked_for(test: nodes.Node) -> list[nodes.Node]:
    """`x` in `if x`, `if not x`, `if x and y` and `if x is defined`, but not in `if x == 1`."""
    if isinstance(test, nodes.Not | nodes.And | nodes.Or | nodes.Test):
        return [name for child in test.iter_child_nodes() for name in _asked_for(child)]
    return [test]


def _names(found: Iterable[nodes.Node | None]) -> frozenset[str]:
    return frozenset(node.name for node in found if isinstance(node, nodes.Name))
