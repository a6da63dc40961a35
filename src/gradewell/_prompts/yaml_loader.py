"""A PyYAML loader that builds only JSON's types, and guesses no more of them than JSON does."""

import re
from typing import Any

import yaml

MAX_VALUES = 100_000  # in one document, once its aliases are written out
MAX_CHARACTERS = 20_000_000

_TAG = "tag:yaml.org,2002:"
_BUILT_TYPES = ("null", "bool", "int", "float", "str", "seq", "map")
_WHOLE = r"(?:0|[1-9][0-9]*(?:_[0-9]{3})*)"
_UNQUOTED = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{_WHOLE}",
    "float": rf"[-+]?(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?",
    "merge": r"<<",
}


def _problem(node: yaml.Node, message: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=node.start_mark)


def _refuse_duplicate_keys(mapping: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem(key, "a key must be plain text. Put quotes round a value such as {{x}}")
        if key.value in lines:
            first = lines[key.value]
            raise _problem(key, f'the key "{key.value}" is also on line {first}. Keep one')
        lines[key.value] = key.start_mark.line + 1


def _measure(node: yaml.Node, sizes: dict[yaml.Node, tuple[int, int] | None]) -> tuple[int, int]:
    """The values and characters that a node stands for. Each node is visited and checked once."""
    if isinstance(node, yaml.ScalarNode):
        return 1, len(node.value)
    if node in sizes:
        if (size := sizes[node]) is None:
            raise _problem(node, "this value holds an alias of itself. Remove the alias")
        return size
    sizes[node] = None
    children = node.value
    if isinstance(node, yaml.MappingNode):
        _refuse_duplicate_keys(node)
        children = [child for pair in node.value for child in pair]
    measured = [_measure(child, sizes) for child in children]
    values = 1 + sum(count for count, _ in measured)
    characters = sum(length for _, length in measured)
    if values > MAX_VALUES or characters > MAX_CHARACTERS:
        raise _problem(
            node,
            f"with its aliases written out, this is over {MAX_VALUES:,} values or "
            f"{MAX_CHARACTERS:,} characters. Make it smaller",
        )
    sizes[node] = values, characters
    return values, characters


class PlainLoader(yaml.SafeLoader):
    # PyYAML tries the patterns under None on every unquoted value, in order.
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + name, re.compile(rf"(?:{form})\Z")) for name, form in _UNQUOTED.items()]
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _measure(node, {})
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if kind not in _BUILT_TYPES:
            raise _problem(node, f'the tag "{kind}" is not supported. Remove it, or add quotes')
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _problem(node, f"this value cannot be read as {kind}. Add quotes") from None


class PlainDumper(yaml.SafeDumper):
    """Quotes what `PlainLoader`, or any other, would not read as a string. Lines stay lines."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        **yaml.SafeDumper.yaml_implicit_resolvers,
        **PlainLoader.yaml_implicit_resolvers,
    }

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if re.search("[\x85\u2028\u2029]", value):  # YAML's other line breaks survive only escaped
            style = '"'
        return super().represent_scalar(tag, value, style or ("|" if "\n" in value else None))
