"""What the fields of a Prompty file's front matter mean, in promptflow's dialect and in version 2.

An unknown setting is refused: passed over in silence, it would change the scores unseen.
"""

import re
from typing import Any

from msgspec import Struct

from gradewell._core.chat import json_schema_format, object_schema
from gradewell._core.errors import InputError
from gradewell._core.settings import refuse_unknown

_KINDS = {"str": "string", "int": "integer", "float": "number", "double": "number"}
_KINDS |= {"bool": "boolean", "list": "array", "dict": "object"}
_PROPERTY_FIELDS = {"type", "kind", "default", "description", "required", "example", "enumValues"}

_PROMPTFLOW_MODEL_FIELDS = ("api", "configuration", "parameters", "response")

_TOOL_MARKER = re.compile(r"^[ \t]*#?[ \t]*(function|tool)[ \t]*:[ \t]*$", re.I | re.MULTILINE)

_V2_MODEL_FIELDS = ("id", "provider", "apiType", "connection", "options")
_OPTIONS = {
    "temperature": "temperature",
    "maxOutputTokens": "max_tokens",
    "topP": "top_p",
    "topK": "top_k",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
    "seed": "seed",
    "stopSequences": "stop",
}
_PLAIN_KINDS = ("string", "integer", "number", "boolean")


class Input(Struct, frozen=True):
    required: bool = True
    default: Any = None
    kind: str | None = None  # a JSON Schema type, "image" or "thread"


def mapping(value: Any, field: str, origin: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f'{origin}: "{field}" must hold indented "key: value" lines.')
    return value or {}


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


def read_promptflow_model(fields: dict[str, Any], origin: str) -> dict[str, Any]:
    """The fields of a Prompty that say how the model is called."""
    model = mapping(fields["model"], "model", origin)
    refuse_unknown(model, _PROMPTFLOW_MODEL_FIELDS, f'{origin}: "model"')
    if model.get("api") not in ("chat", None):
        raise InputError(f'{origin}: the API "{model["api"]}" is not supported. Use "api: chat".')
    if model.get("response") not in ("first", "all", None):
        raise InputError(f'{origin}: "model.response" must be "first" or "all".')
    return {
        "parameters": mapping(model.get("parameters"), "model.parameters", origin),
        "connection": mapping(model.get("configuration"), "model.configuration", origin) or None,
        "returns_all": model.get("response") == "all",
    }


def check_promptflow_body(body: str, origin: str) -> None:
    if marker := _TOOL_MARKER.search(body):
        raise InputError(
            f'{origin}: messages of the role "{marker[1].lower()}" are not supported. '
            'Put the result in a "user:" message.'
        )


def is_written_in_v2(fields: dict[str, Any]) -> bool:
    """No field gives the version, so it is told from the spelling."""
    model = fields.get("model")
    if isinstance(model, dict) and model:
        has_older = any(key in model for key in _PROMPTFLOW_MODEL_FIELDS)
        return not has_older and any(key in model for key in _V2_MODEL_FIELDS)
    if isinstance(model, str):
        return not model.lower().startswith("${file:")
    return any(
        isinstance(listed, list)
        or (isinstance(listed, dict) and any(_has_kind(entry) for entry in listed.values()))
        for listed in (fields.get("inputs"), fields.get("outputs"))
    )


def _has_kind(entry: Any) -> bool:
    return isinstance(entry, dict) and "kind" in entry


def read_v2_model(fields: dict[str, Any], origin: str) -> dict[str, Any]:
    """The fields of a Prompty that say how the model is called."""
    model = fields["model"]
    model = {"id": model} if isinstance(model, str) else mapping(model, "model", origin)
    refuse_unknown(model, _V2_MODEL_FIELDS, f'{origin}: "model"')
    if (api := model.get("apiType")) not in ("chat", None):
        raise InputError(f'{origin}: the API "{api}" is not supported. Use "apiType: chat".')
    parameters = _parameters(mapping(model.get("options"), "model.options", origin), origin)
    if outputs := properties(fields["outputs"], "outputs", origin):
        schemas = _schemas(outputs, "outputs", origin)
        parameters["response_format"] = json_schema_format("structured_output", schemas)
    return {"parameters": parameters, "connection": _connection(model, origin) or None}


def _parameters(options: dict[str, Any], origin: str) -> dict[str, Any]:
    known = [*_OPTIONS, "allowMultipleToolCalls", "additionalProperties"]
    refuse_unknown(options, known, f'{origin}: "model.options"')
    others = mapping(options.get("additionalProperties"), "additionalProperties", origin)
    return others | {_OPTIONS[key]: value for key, value in options.items() if key in _OPTIONS}


def _connection(model: dict[str, Any], origin: str) -> dict[str, Any]:
    """One that is not supported is refused when it is used, since a caller may replace it."""
    written = mapping(model.get("connection"), "model.connection", origin)
    kind, provider = written.get("kind", "key"), model.get("provider")
    is_azure = provider in ("azure", "foundry")
    connection = {
        "type": "azure_openai" if is_azure else provider,
        "model": model.get("id"),
        "azure_endpoint" if is_azure else "base_url": written.get("endpoint"),
        "api_key": written.get("apiKey"),
    }
    if kind == "reference":
        connection["connection"] = str(written.get("name"))
    elif kind not in ("key", "apiKey", "anonymous"):
        connection["type"] = kind
    return {key: value for key, value in connection.items() if value is not None}


def _schemas(listed: dict[str, dict[str, Any]], field: str, origin: str) -> dict[str, Any]:
    """A strict schema requires every property, so an optional one may be null."""
    schemas = {}
    for name, declared in listed.items():
        schema = schemas[name] = _schema(declared, f"{field}.{name}", origin)
        if not declared.get("required"):
            schema["type"] = [schema["type"], "null"]
            if "enum" in schema:
                schema["enum"] = [*schema["enum"], None]
    return schemas


def _schema(declared: dict[str, Any], field: str, origin: str) -> dict[str, Any]:
    kind = kind_of(declared) or "string"
    schema: dict[str, Any] = {"type": kind}
    if kind == "object":
        inner = properties(declared.get("properties"), f"{field}.properties", origin)
        schema = object_schema(_schemas(inner, field, origin))
    elif kind == "array":
        schema["items"] = _schema(mapping(declared.get("items"), field, origin), field, origin)
    elif kind not in _PLAIN_KINDS:
        raise InputError(
            f'{origin}: "{field}" is of the kind "{kind}", which is not supported in outputs. '
            "Use string, integer, float, boolean, array or object."
        )
    if declared.get("description"):
        schema["description"] = str(declared["description"])
    if isinstance(declared.get("enumValues"), list):
        schema["enum"] = declared["enumValues"]
    return schema
