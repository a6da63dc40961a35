"""The YAML at the top of a Prompty file: cutting it from the body, and following its references."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gradewell.core.errors import InputError
from gradewell.data.readers import read_text
from gradewell.prompts.yaml_text import parse_yaml

_FRONT_MATTER = re.compile(r"\A(\s*)---[ \t]*(\n.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_REFERENCE = re.compile(r"\$\{(env|file):([^{}]+)\}", re.IGNORECASE)


class Sections(NamedTuple):
    fields: dict[str, Any]
    body: str
    body_line: int


def split_front_matter(source: str, *, origin: str) -> Sections:
    match = _FRONT_MATTER.match(source)
    if match is None:
        raise InputError(
            f"{origin} has no front matter. A Prompty file starts with YAML between two lines "
            'of "---", and the prompt follows.'
        )
    # The line breaks before the YAML are kept, so that its errors count lines as the file does.
    fields = parse_yaml("\n" * match[1].count("\n") + match[2], origin=origin)
    if not isinstance(fields, dict | None):
        raise InputError(f'{origin}: the front matter must be fields, such as "name: My prompt".')
    return Sections(fields or {}, source[match.end() :], match[0].count("\n") + 1)


def resolve_references(value: Any, *, origin: str, folder: Path | None) -> Any:
    """Replace each value that is wholly `${env:NAME}` or `${file:path}`.

    An unset variable is left as written, since the caller may bring a connection of its own.
    What a reference yields is not searched for further references.
    """
    if isinstance(value, dict):
        return {k: resolve_references(v, origin=origin, folder=folder) for k, v in value.items()}
    if isinstance(value, list):
        return [resolve_references(item, origin=origin, folder=folder) for item in value]
    if not isinstance(value, str) or not (match := _REFERENCE.fullmatch(value.strip())):
        return value
    target = match[2].strip()
    if match[1].lower() == "env":
        return os.environ.get(target, value)
    if folder is None:
        raise InputError(f"{origin} is not a file, so it cannot use {value}. Write the value in.")
    try:
        return _read_value(folder / target)
    except InputError as error:
        raise InputError(f"{origin} refers to {value}: {error}") from None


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
