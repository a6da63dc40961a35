"""A column mapping as users write it: `${data.x}`, `${target.x}` and their other spellings."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from gradewell._core.errors import InputError, did_you_mean, warn
from gradewell._core.step import Step
from gradewell._data import namespaces
from gradewell._data.input_names import LIKELY_COLUMNS, SPELLINGS, spellings_of

Origin = Literal["data", "target", "row"]  # "row": the target's output if it has one, or a column

_ORIGINS: dict[str, Origin] = {
    "data": "data",
    "target": "target",
    "outputs": "target",
    "run.outputs": "target",
    "row": "row",
}
_NAMESPACES = "|".join(map(re.escape, _ORIGINS))
_REFERENCE = re.compile(rf"""\$\{{\s*({_NAMESPACES})(?:[.$]|(?=\[["']))([^{{}}]+?)\s*\}}""")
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
    if match := _QUOTED.fullmatch(value.strip()):
        return Reference(_ORIGINS[match[1]], json.loads(match[2]))
    if match := _REFERENCE.fullmatch(value.strip()):
        return Reference(_ORIGINS[match[1]], match[2])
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


def references_in(written: Mapping[str, Any]) -> dict[str, Any]:
    """A `map` of eval.yaml or the command line, where a bare name means a column or an output."""
    return {key: _as_reference(value) for key, value in written.items()}


def _as_reference(value: object) -> object:
    if isinstance(value, dict) and value.keys() == {"literal"}:
        return value["literal"]
    return f"${{row.{value}}}" if isinstance(value, str) and "${" not in value else value


def overlay(default: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """An evaluator's own mapping over the default one, whichever spelling each uses."""
    covered = {spelling for key in own for spelling in spellings_of(key)}
    return {**{key: value for key, value in default.items() if key not in covered}, **own}


def _reads_whole_row(step: Step) -> bool:
    return step.takes.form == "row" or (step.takes.form == "paths" and "item" in step.inputs)


def warn_of_unused_keys(
    owner: str, mapping: Mapping[str, Any], steps_by_owner: Mapping[str, list[Step]]
) -> None:
    steps = steps_by_owner.get(owner)
    if steps is None:
        hint = did_you_mean(owner, steps_by_owner)
        warn(f'There is a mapping for "{owner}", but no evaluator of that name.{hint}')
    if not steps or any(map(_reads_whole_row, steps)):
        return
    taken = [key for step in steps for key in step.all_inputs]
    taken += [name for key in taken for name in namespaces.split(key)[1:] if name]
    # Mappings are commonly shared between evaluators, so the usual inputs are never a surprise.
    known = {*taken, *SPELLINGS, *LIKELY_COLUMNS, "messages"}
    for key in mapping:
        if key not in known:
            warn(f'{owner} maps "{key}", which nothing takes.{did_you_mean(key, sorted(known))}')
