"""Tools' parameters as Gemini and BFCL describe them, turned into JSON Schema."""

from typing import Any

_TYPES = {
    **{
        name: name for name in ("object", "array", "string", "integer", "number", "boolean", "null")
    },
    **dict.fromkeys(("dict", "hashmap"), "object"),
    **dict.fromkeys(("list", "tuple", "arraylist"), "array"),
    **dict.fromkeys(("str", "char"), "string"),
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    "bool": "boolean",
}
_ANY_TYPE = ("any", "type_unspecified", "")
_IN_SNAKE_CASE = {  # as Gemini's SDK dumps them
    "any_of": "anyOf",
    "additional_properties": "additionalProperties",
    "defs": "$defs",
    "ref": "$ref",
    **{
        f"{end}_{what}": end + what.title()
        for end in ("min", "max")
        for what in ("items", "length", "properties")
    },
}
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_NAME_SCHEMAS = ("properties", "$defs", "definitions")
_COUNTS = [name for name in _IN_SNAKE_CASE.values() if name.startswith(("min", "max"))]


def as_json_schema(schema: Any) -> Any:
    """JSON Schema comes back equal, with its keywords in one order whichever SDK wrote it."""
    if isinstance(schema, list):
        return list(map(as_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    # A null is a field that was not set, except where it can be the value itself.
    kept = {
        _IN_SNAKE_CASE.get(key, key): value
        for key, value in sorted(schema.items(), key=lambda each: (each[0] != "type", each[0]))
        if value is not None or key == "const" or (key == "default" and "any_of" not in schema)
    }
    for key, value in kept.items():
        if key in _HOLD_SCHEMAS:
            kept[key] = as_json_schema(value)
        elif key in _NAME_SCHEMAS and isinstance(value, dict):
            kept[key] = {name: as_json_schema(each) for name, each in value.items()}
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal() and len(value) < 20:
            kept[key] = int(value)  # Gemini's REST API writes 64-bit numbers as text
    if isinstance(kind := kept.get("type"), str):
        kind = _TYPES.get(kind.lower(), kind)
        kept["type"] = [kind, "null"] if kept.get("nullable") is True and kind != "null" else kind
        if kind.lower() in _ANY_TYPE:
            del kept["type"]
    return kept
