"""A PyYAML loader that builds only JSON's types, and guesses no more of them than JSON does."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from gradewell._core.lookalikes import ODD_SPACE, complaint

# Whether an unquoted value is text, from its keys, what it would else be, and how it was typed.
IsText = Callable[[tuple[str, ...], Any, str], bool]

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
# YAML takes an odd space for a letter, so that one in place of an indent or after a colon parses.
_MISPLACED_SPACE = re.compile(
    rf"(?:-|[\w.-]+:|\S+ ?(?={ODD_SPACE}+#)|\S+?(?={ODD_SPACE}+\Z))?({ODD_SPACE})"
)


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
        if node.style is None and (found := _MISPLACED_SPACE.match(node.value[:1000])):
            raise _problem(node, complaint(found[1]))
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

    is_text: IsText | None = None

    def construct_document(self, node: yaml.Node) -> Any:
        _measure(node, {})
        return super().construct_document(
            self._typed(node, (), self.is_text) if self.is_text else node
        )

    def _typed(self, node: yaml.Node, keys: tuple[str, ...], is_text: IsText) -> yaml.Node:
        """A copy in which text is tagged as such. An alias may be text in one place alone."""
        marks = node.start_mark, node.end_mark
        if isinstance(node, yaml.SequenceNode):
            items = [self._typed(item, keys, is_text) for item in node.value]
            return yaml.SequenceNode(node.tag, items, *marks)
        if isinstance(node, yaml.MappingNode):
            pairs = [
                (
                    self._typed(key, keys, is_text),
                    self._typed(value, keys if key.value == "<<" else (*keys, key.value), is_text),
                )
                for key, value in node.value
            ]
            return yaml.MappingNode(node.tag, pairs, *marks)
        is_guess = node.tag.removeprefix(_TAG) in ("bool", "int", "float")
        if is_guess and is_text(keys, self.construct_object(node), node.value):
            return yaml.ScalarNode(_TAG + "str", node.value, *marks)
        return node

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
