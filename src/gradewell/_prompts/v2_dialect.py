"""What the front matter's fields mean in version 2 of Prompty."""

from typing import Any

from gradewell._core.errors import InputError
from gradewell._prompts import promptflow_dialect
from gradewell._prompts.header import check_fields, kind_of, mapping, properties

_MODEL_FIELDS = ("id", "provider", "apiType", "connection", "options")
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


def is_written_in(fields: dict[str, Any]) -> bool:
    """No field gives the version, so it is told from the spelling."""
    model = fields.get("model")
    if isinstance(model, dict) and model:
        has_older = any(key in model for key in promptflow_dialect.MODEL_FIELDS)
        return not has_older and any(key in model for key in _MODEL_FIELDS)
    if isinstance(model, str):
        return not model.lower().startswith("${file:")
    return any(
        isinstance(listed, list)
        or (isinstance(listed, dict) and any(_has_kind(entry) for entry in listed.values()))
        for listed in (fields.get("inputs"), fields.get("outputs"))
    )


def _has_kind(entry: Any) -> bool:
    return isinstance(entry, dict) and "kind" in entry


def read_model(fields: dict[str, Any], origin: str) -> dict[str, Any]:
    """The fields of a Header that say how the model is called."""
    model = fields["model"]
    model = {"id": model} if isinstance(model, str) else mapping(model, "model", origin)
    check_fields(model, _MODEL_FIELDS, "model", origin)
    if (api := model.get("apiType")) not in ("chat", None):
        raise InputError(f'{origin}: the API "{api}" is not supported. Use "apiType: chat".')
    parameters = _parameters(mapping(model.get("options"), "model.options", origin), origin)
    if outputs := properties(fields["outputs"], "outputs", origin):
        schema = _object_schema(outputs, "outputs", origin)
        parameters["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "structured_output", "strict": True, "schema": schema},
        }
    return {"parameters": parameters, "connection": _connection(model, origin) or None}


def _parameters(options: dict[str, Any], origin: str) -> dict[str, Any]:
    known = [*_OPTIONS, "allowMultipleToolCalls", "additionalProperties"]
    check_fields(options, known, "model.options", origin)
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


def _object_schema(listed: dict[str, dict[str, Any]], field: str, origin: str) -> dict[str, Any]:
    """A strict schema requires every property, so an optional one may be null."""
    schemas = {}
    for name, declared in listed.items():
        schema = schemas[name] = _schema(declared, f"{field}.{name}", origin)
        if not declared.get("required"):
            schema["type"] = [schema["type"], "null"]
            if "enum" in schema:
                schema["enum"] = [*schema["enum"], None]
    return {
        "type": "object",
        "properties": schemas,
        "required": list(schemas),
        "additionalProperties": False,
    }


def _schema(declared: dict[str, Any], field: str, origin: str) -> dict[str, Any]:
    kind = kind_of(declared) or "string"
    schema: dict[str, Any] = {"type": kind}
    if kind == "object":
        inner = properties(declared.get("properties"), f"{field}.properties", origin)
        schema = _object_schema(inner, field, origin)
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
