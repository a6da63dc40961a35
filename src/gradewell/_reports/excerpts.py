"""The texts by which a person recognises one of a result's rows."""

from gradewell._core.values import Fields
from gradewell._data.conversation import text_of
from gradewell._data.mapping import BARE_OUTPUT, spellings_of
from gradewell._data.paths import find_name


def asked_in(row: Fields) -> str:
    """The query or the conversation; failing those, the first column that is not an id."""
    inputs = [key for key in row if key.startswith("inputs.") and not key.lower().endswith("id")]
    named = [f"inputs.{name}" for role in ("query", "conversation") for name in spellings_of(role)]
    return _first_text(row, [*named, *inputs[:1]])


def response_in(row: Fields) -> str:
    """The target's response, or else the data's."""
    names = spellings_of("response")
    outputs = [f"outputs.{name}" for name in (*names, BARE_OUTPUT)]
    others = [key for key in row if key.startswith("outputs.") and key.count(".") == 1]
    if others:  # there is a target, so the data's own column is not what was scored
        return _first_text(row, [*outputs, *(key for key in others[:1] if key != "outputs.error")])
    return _first_text(row, [f"inputs.{name}" for name in names])


def _first_text(row: Fields, keys: list[str]) -> str:
    for key in keys:
        value = row.get(find_name(key, row) or "")
        if text := text_of(value.get("messages", value) if isinstance(value, dict) else value):
            return text
    return ""
