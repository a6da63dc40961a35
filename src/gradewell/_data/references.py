"""The values of a column mapping: `${data.x}`, `${target.x}` and their other spellings."""

import json
import re
from typing import Literal, NamedTuple

from gradewell._core.errors import InputError

Origin = Literal["data", "target", "row"]  # "row": the target's output if it has one, or a column

_ORIGINS: dict[str, Origin] = {
    "data": "data",
    "target": "target",
    "outputs": "target",
    "run.outputs": "target",
    "row": "row",
}
_NAMESPACES = "|".join(map(re.escape, _ORIGINS))
_REFERENCE = re.compile(rf"\$\{{\s*({_NAMESPACES})[.$]([^{{}}]+?)\s*\}}")
_JSON_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++"'
_QUOTED = re.compile(rf"\$\{{({_NAMESPACES})\[({_JSON_TEXT})\]\}}")  # for any name at all
_NEAR_MISS = re.compile(rf"\$\{{|^\$?\{{*\s*({_NAMESPACES}|item|sample)[.$]\S")


class Reference(NamedTuple):
    origin: Origin
    path: str


def parse_reference(value: object) -> Reference | None:
    """The reference that a mapping's value spells, or None if the value is a literal."""
    if not isinstance(value, str):
        return None
    if match := _REFERENCE.fullmatch(value.strip()):
        return Reference(_ORIGINS[match[1]], match[2])
    if match := _QUOTED.fullmatch(value.strip()):
        return Reference(_ORIGINS[match[1]], json.loads(match[2]))
    if _NEAR_MISS.search(value):
        raise InputError(
            f'The mapping "{value}" is not a reference. Write ${{data.NAME}} for a column, or '
            "${target.NAME} for an output of the target, with nothing around it."
        )
    return None


def spelled(origin: Origin, path: str) -> str:
    """The reference to a path: `${data.x}`, or `${data["x"]}` where that could not be read back."""
    is_plain = path.isprintable() and path == path.strip() and not {"{", "}"} & set(path)
    return f"${{{origin}.{path}}}" if is_plain else f"${{{origin}[{json.dumps(path)}]}}"


def name_as_reference(value: object) -> object:
    """On the command line and in eval.yaml, a bare name means a column or a target's output."""
    if isinstance(value, dict) and value.keys() == {"literal"}:
        return value["literal"]
    return f"${{row.{value}}}" if isinstance(value, str) and "${" not in value else value
