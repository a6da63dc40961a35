"""The Jinja2 sandbox that prompts are compiled in, and its `fence` filter."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gradewell.core.errors import InputError
from gradewell.core.values import as_text, to_json_value

_CODE_LENGTH = 8
_FILE_TAGS = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)


def fence(value: object, name: str = "text") -> str:
    """The value, unchanged, between two tags that it cannot contain.

    The code in the tags comes from the text, not from chance, so that equal rows make equal
    requests and can be cached.
    """
    text = str(value) if isinstance(value, str | Undefined) else as_text(to_json_value(value))
    hasher = hashlib.sha256(text.encode("utf-8", "surrogatepass"))
    # A code this short can be found by brute force, so one that the text holds is passed over.
    while (code := hasher.hexdigest()[:_CODE_LENGTH]) in text:
        hasher.update(b"\0")
    return f"<{name}-{code}>\n{text}\n</{name}-{code}>"


class _Absent(StrictUndefined):
    """`{% if x %}` may ask for a missing value, but printing one must not leave a silent gap."""

    __slots__ = ()
    __bool__ = Undefined.__bool__  # type: ignore[assignment]
    __eq__ = Undefined.__eq__  # type: ignore[assignment]
    __ne__ = Undefined.__ne__  # type: ignore[assignment]
    __hash__ = Undefined.__hash__  # type: ignore[assignment]


# Immutable, because every evaluator of a row is handed the same lists and dicts.
_ENVIRONMENT = ImmutableSandboxedEnvironment(
    trim_blocks=True, keep_trailing_newline=True, undefined=_Absent
)
_ENVIRONMENT.filters["fence"] = fence


def compile_template(
    source: str, *, origin: str, first_line: int
) -> tuple[Callable[[Mapping[str, Any]], str], frozenset[str]]:
    """A function that renders the source, and the names that it reads."""
    try:
        tree = _ENVIRONMENT.parse(source)
        for tag in tree.find_all(_FILE_TAGS):
            raise TemplateSyntaxError("A prompt cannot load a file. Paste its text in.", tag.lineno)
        variables = frozenset(meta.find_undeclared_variables(tree))
        return _ENVIRONMENT.from_string(source).render, variables
    except TemplateSyntaxError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{origin}, line {line}: the template is wrong: {error.message}") from None
    except (RecursionError, SyntaxError):  # Python's own limits on the code that Jinja2 writes
        raise InputError(f"{origin}: the template is nested too deeply. Flatten it.") from None
