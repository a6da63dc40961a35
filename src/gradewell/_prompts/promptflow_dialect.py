"""What the front matter's fields mean in promptflow's dialect of Prompty."""

import re
from typing import Any

from gradewell._core.errors import InputError
from gradewell._prompts.header import check_fields, mapping

MODEL_FIELDS = ("api", "configuration", "parameters", "response")

_TOOL_MARKER = re.compile(r"^[ \t]*#?[ \t]*(function|tool)[ \t]*:[ \t]*$", re.I | re.MULTILINE)


def read_model(fields: dict[str, Any], origin: str) -> dict[str, Any]:
    """The fields of a Header that say how the model is called."""
    model = mapping(fields["model"], "model", origin)
    check_fields(model, MODEL_FIELDS, "model", origin)
    if model.get("api") not in ("chat", None):
        raise InputError(f'{origin}: the API "{model["api"]}" is not supported. Use "api: chat".')
    if model.get("response") not in ("first", "all", None):
        raise InputError(f'{origin}: "model.response" must be "first" or "all".')
    return {
        "parameters": mapping(model.get("parameters"), "model.parameters", origin),
        "connection": mapping(model.get("configuration"), "model.configuration", origin) or None,
        "returns_all": model.get("response") == "all",
    }


def check_body(body: str, origin: str) -> None:
    if marker := _TOOL_MARKER.search(body):
        raise InputError(
            f'{origin}: messages of the role "{marker[1].lower()}" are not supported. '
            'Put the result in a "user:" message.'
        )
