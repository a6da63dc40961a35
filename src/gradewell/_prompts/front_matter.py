"""The YAML at the top of a Prompty file: cutting it from the body, and following its references."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gradewell._core.errors import InputError, blaming
from gradewell._core.values import map_leaves
from gradewell._data.readers import read_text
from gradewell._prompts.yaml_text import parse_yaml

_OPENING = re.compile(r"(\s*)(---|\+\+\+)[ \t\xa0]*(?=\n)")
_REFERENCE = re.compile(r"\$\{(env|file):([^{}]+)\}", re.IGNORECASE)


class Sections(NamedTuple):
    fields: dict[str, Any]
    body: str
    body_line: int
    delimiter: str | None  # None: there is no front matter


def split_front_matter(source: str, *, origin: str) -> Sections:
    opening = _OPENING.match(source)
    if opening is None:
        return Sections({}, source, 1, None)
    delimiter = opening[2]
    closing = re.compile(rf"^{re.escape(delimiter)}[ \t\xa0]*(?:\n|\Z)", re.MULTILINE).search(
        source, opening.end()
    )
    if closing is None:
        raise InputError(f'{origin}: the front matter never ends. Add a line of "{delimiter}".')
    # The line breaks before the YAML are kept, so that its errors count lines as the file does.
    text = "\n" * opening[1].count("\n") + source[opening.end() : closing.start()]
    fields = parse_yaml(text, origin=origin)
    if not isinstance(fields, dict | None):
        raise InputError(f'{origin}: the front matter must be fields, such as "name: My prompt".')
    end = closing.end()
    return Sections(fields or {}, source[end:], source.count("\n", 0, end) + 1, delimiter)


def resolve_references(
    value: Any, *, origin: str, folder: Path | None, confined: bool = False
) -> Any:
    """Replace each value that is wholly `${env:NAME}`, `${env:NAME:default}` or `${file:path}`.

    An unset variable is left as written, since the caller may bring a connection of its own.
    What a reference yields is not searched for further references. If `confined`, a file must lie
    within the folder.
    """

    return map_leaves(value, lambda leaf: _resolved(leaf, origin, folder, confined))


def _resolved(value: Any, origin: str, folder: Path | None, confined: bool) -> Any:
    if not isinstance(value, str) or not (match := _REFERENCE.fullmatch(value.strip())):
        return value
    target = match[2].strip()
    if match[1].lower() == "env":
        name, has_default, default = target.partition(":")
        return os.environ.get(name) or (default if has_default else value)
    if folder is None:
        raise InputError(f"{origin} is not a file, so it cannot use {value}. Write the value in.")
    if confined and not (folder / target).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{origin} refers to {value}, outside its folder. Move the file into it.")
    with blaming(f"{origin} refers to {value}"):
        return _read_value(folder / target)


def refuse_unset(values: Mapping[str, Any], *, origin: str, other_cure: str = "") -> None:
    """Refuse settings that are about to be used, if one still names a variable."""
    for key, value in values.items():
        if isinstance(value, dict):
            refuse_unset(value, origin=origin, other_cure=other_cure)
        match = _REFERENCE.fullmatch(value.strip()) if isinstance(value, str) else None
        if match and match[1].lower() == "env":
            raise InputError(
                f'{origin} takes "{key}" from the variable {match[2].strip()}, which is not set. '
                f"Set it{other_cure}."
            )


def _read_value(path: Path) -> Any:
    text = read_text(path)
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return parse_yaml(text, origin=str(path))
    if suffix != ".json":
        return text
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
