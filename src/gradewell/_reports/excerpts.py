"""The texts by which a person recognises one of a result's rows."""

from collections.abc import Iterator
from contextlib import suppress

from gradewell._core.errors import InputError
from gradewell._core.spec import RunSpec
from gradewell._core.values import Fields
from gradewell._data.conversation import text_of
from gradewell._data.input_names import guess_roles, role_of, spellings_of
from gradewell._data.mapping import Reference, parse_reference
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._data.paths import find_name


def mapped_to(spec: RunSpec | None, role: str) -> Iterator[Reference]:
    """Where a run's steps were told to find an input, under whatever name each takes it."""
    for mapping in spec.mappings.values() if spec else ():
        for name, value in mapping.items():
            if name in spellings_of(role) or role_of(name) == role:
                with suppress(InputError):  # a mapping that no step used was never checked
                    yield from filter(None, [parse_reference(value)])


class Excerpts:
    """By the run's mapping first, and then by name. A result in a file has no mapping."""

    def __init__(self, spec: RunSpec | None) -> None:
        roles = ("query", "conversation")
        guessed = guess_roles(spec.data.columns if spec else [], has_responses=True).get("query")
        names = [*(name for role in roles for name in spellings_of(role)), *filter(None, [guessed])]
        self._asked = [key for role in roles for key in _mapped_keys(spec, role)]
        self._asked += [f"inputs.{name}" for name in names]
        self._responses = list(_mapped_keys(spec, "response"))

    def asked_in(self, row: Fields) -> str:
        """The query or the conversation; failing those, the first other column that is no id."""
        return _text(row, self._asked_key(row))

    def asked_label(self, row: Fields) -> str:
        """What to call that text: "query", or else the name of the column that stands in."""
        key = self._asked_key(row)
        return "query" if key in ("", *self._asked) else key.removeprefix("inputs.")

    def _asked_key(self, row: Fields) -> str:
        if asked := next((key for key in self._asked if _text(row, key)), None):
            return asked
        inputs = (key for key in row if key.startswith("inputs.") and key[-2:].lower() != "id")
        response = self.response_key(row)
        return next((key for key in inputs if key != response), "")

    def response_in(self, row: Fields) -> str:
        return _text(row, self.response_key(row) or "")

    def response_key(self, row: Fields) -> str | None:
        """Of what was scored: a mapped text, or the target's response, or else the data's."""
        if mapped := next(filter(None, (find_name(key, row) for key in self._responses)), None):
            return mapped
        names = spellings_of("response")
        keys = [f"inputs.{name}" for name in names]
        others = [key for key in row if key.startswith("outputs.") and key.count(".") == 1]
        if others:  # there is a target, so the data's own column is not what was scored
            keys = [f"outputs.{name}" for name in (*names, BARE_OUTPUT)]
            keys += [key for key in others[:1] if key != "outputs.error"]
        return next((find_name(key, row) for key in keys if _text(row, key)), None)


def _mapped_keys(spec: RunSpec | None, role: str) -> Iterator[str]:
    for origin, path in mapped_to(spec, role):
        if origin != "data":
            yield f"outputs.{path}" if spec and spec.target else f"inputs.outputs.{path}"
        if origin != "target":
            yield from (f"inputs.{path}", f"inputs.item.{path}")


def _text(row: Fields, key: str) -> str:
    value = row.get(find_name(key, row) or "")
    return text_of(value.get("messages", value) if isinstance(value, dict) else value)
