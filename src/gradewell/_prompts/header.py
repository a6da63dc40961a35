"""What a Prompty file says about its prompt, and the fields that both dialects write alike."""

from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct

from gradewell._core.errors import InputError, did_you_mean

_KINDS = {"str": "string", "int": "integer", "float": "number", "double": "number"}
_KINDS |= {"bool": "boolean", "list": "array", "dict": "object"}
_PROPERTY_FIELDS = {"type", "kind", "default", "description", "required", "example", "enumValues"}


class Input(Struct, frozen=True):
    required: bool = True
    default: Any = None
    kind: str | None = None  # a JSON Schema type, "image" or "thread"


class Header(Struct, frozen=True, kw_only=True):
    dialect: Literal["promptflow", "v2"]
    name: str
    description: str
    parameters: dict[str, Any]  # by OpenAI's names
    connection: dict[str, Any] | None  # by promptflow's names
    inputs: dict[str, Input]
    outputs: dict[str, Any]
    metadata: dict[str, Any]
    returns_all: bool = False  # the whole completion, not its text


def mapping(value: Any, field: str, origin: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f'{origin}: "{field}" must hold indented "key: value" lines.')
    return value or {}


def check_fields(written: dict[str, Any], known: Collection[str], field: str, origin: str) -> None:
    """A setting that was passed over in silence would change the scores unseen."""
    for key in written:
        if key not in known:
            raise InputError(
                f'{origin}: "{field}.{key}" is not a known field. The fields of "{field}" are: '
                f"{', '.join(known)}.{did_you_mean(str(key), known)}"
            )


def properties(written: Any, field: str, origin: str) -> dict[str, dict[str, Any]]:
    """Inputs or outputs by name, from a list or a map. A bare value is a default."""
    if isinstance(written, dict) and isinstance(written.get("properties"), list):
        written = written["properties"]
    if not isinstance(written, list):
        return {str(k): _property(v) for k, v in mapping(written, field, origin).items()}
    if not all(isinstance(item, dict) and "name" in item for item in written):
        raise InputError(f'{origin}: "{field}" must hold entries with a name, as in "- name: x".')
    named = {str(item["name"]): item for item in written}
    if len(named) < len(written):
        raise InputError(f'{origin}: two entries of "{field}" have the same name. Keep one.')
    return named


def _property(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and _PROPERTY_FIELDS & value.keys():
        return value
    return {} if value in (None, {}) else {"kind": type(value).__name__, "default": value}


def kind_of(declared: dict[str, Any]) -> str | None:
    kind = declared.get("kind", declared.get("type"))
    return _KINDS.get(kind.lower(), kind.lower()) if isinstance(kind, str) else None


def input_of(name: str, declared: dict[str, Any], origin: str) -> Input:
    kind = kind_of(declared)
    if kind in ("audio", "file"):
        raise InputError(
            f'{origin}: the input "{name}" is of the kind "{kind}", which is not supported. '
            "Give its content as text."
        )
    if "default" in declared:
        return Input(False, declared["default"], kind)
    if declared.get("required", kind != "thread"):
        return Input(True, None, kind)
    return Input(False, "", kind)
