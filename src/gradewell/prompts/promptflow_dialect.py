"""What the front matter's fields mean in promptflow's dialect of Prompty."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from gradewell.core.errors import InputError, did_you_mean
from gradewell.prompts.front_matter import resolve_references

_FIELDS = ("name", "description", "model", "inputs", "outputs", "metadata")
_MODEL_FIELDS = ("api", "configuration", "parameters", "response")


class Input(Struct, frozen=True):
    """One declared input. It is optional if it has a default."""

    required: bool = True
    default: Any = None


class Header(Struct, frozen=True):
    """What a Prompty file says about its prompt, whichever dialect it is written in."""

    name: str
    description: str
    parameters: dict[str, Any]  # by OpenAI's names
    connection: dict[str, Any] | None
    inputs: dict[str, Input]
    outputs: dict[str, Any]
    metadata: dict[str, Any]


def read_header(written: dict[str, Any], *, origin: str, folder: Path | None) -> Header:
    """Other fields (authors, tags, sample...) are allowed, and not read."""
    fields = resolve_references(
        {key: written.get(key) for key in _FIELDS}, origin=origin, folder=folder
    )
    model = _mapping(fields["model"], "model", origin)
    _check_model(model, origin)
    inputs = _mapping(fields["inputs"], "inputs", origin)
    return Header(
        name=Path(origin).stem if fields["name"] is None else str(fields["name"]),
        description=str(fields["description"] or "").strip(),
        parameters=_parameters(_mapping(model.get("parameters"), "model.parameters", origin)),
        connection=_mapping(model.get("configuration"), "model.configuration", origin) or None,
        inputs={
            str(name): _input(_mapping(declared, f"inputs.{name}", origin))
            for name, declared in inputs.items()
        },
        outputs=_mapping(fields["outputs"], "outputs", origin),
        metadata=_mapping(fields["metadata"], "metadata", origin),
    )


def _mapping(value: Any, field: str, origin: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f'{origin}: "{field}" must hold indented "key: value" lines.')
    return value or {}


def _check_model(model: dict[str, Any], origin: str) -> None:
    # A setting that was passed over in silence would change the scores unseen.
    for key in model:
        if key not in _MODEL_FIELDS:
            raise InputError(
                f'{origin}: "model.{key}" is not a known field. The fields of "model" are: '
                f"{', '.join(_MODEL_FIELDS)}.{did_you_mean(str(key), _MODEL_FIELDS)}"
            )
    if model.get("api") not in ("chat", None):
        raise InputError(f'{origin}: the API "{model["api"]}" is not supported. Use "api: chat".')


def _parameters(written: dict[str, Any]) -> dict[str, Any]:
    parameters = dict(written)
    if "max_completion_tokens" in parameters:
        parameters["max_tokens"] = parameters.pop("max_completion_tokens")
    if parameters.get("response_format") == {"type": "json"}:  # common in files; no API takes it
        parameters["response_format"] = {"type": "json_object"}
    return parameters


def _input(declared: dict[str, Any]) -> Input:
    optional = "default" in declared or declared.get("required") is False
    return Input(required=not optional, default=declared.get("default", "" if optional else None))
