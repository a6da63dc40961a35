"""Holding rows to a caller's JSON Schema, which must reach no address and cannot hang us."""

import time
from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text

_MOST_CHARACTERS = 100_000
# Processor time for all the rows: references can make a small schema take for ever.
_SECONDS, _SECONDS_PER_ROW = 5.0, 0.005
_STEPS_BETWEEN_LOOKS = 1000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


class ItemSchema:
    """For one thread, and one pass over some rows."""

    def __init__(self, schema: Fields) -> None:
        if len(as_text(schema)) > _MOST_CHARACTERS:
            raise InputError(f"item_schema is over the limit of {_MOST_CHARACTERS:,} characters.")
        dialect = {"$schema": str(schema.get("$schema"))}
        try:
            cls = validators.validator_for(dialect, default=Draft202012Validator)
            schema = _harmless(schema)
            cls.check_schema(schema)
        except exceptions.SchemaError as error:
            raise InputError(f"item_schema is no JSON Schema: {_problem(error)}") from None
        except RecursionError:
            raise InputError("item_schema is nested too deeply.") from None
        timed = {keyword: self._timed(check) for keyword, check in cls.VALIDATORS.items()}
        extend: Any = validators.extend
        self._validator = extend(cls, timed)(schema, registry=Registry())
        self._deadline = time.thread_time() + _SECONDS
        self._steps = 0

    def check(self, item: Fields, place: str) -> None:
        self._deadline += _SECONDS_PER_ROW
        try:
            error = next(self._validator.iter_errors(item), None)
        except Unresolvable as missing:
            raise InputError(f'item_schema refers to "{missing.ref}", which it lacks.') from None
        except (RecursionError, TypeError, AttributeError, exceptions.UnknownType):
            raise InputError("item_schema has a $ref that loops, or is to no schema.") from None
        if error:
            raise InputError(f"{place} does not fit the eval's item_schema: {_problem(error)}")

    def _timed(self, check: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            self._steps += 1
            if not self._steps % _STEPS_BETWEEN_LOOKS and time.thread_time() > self._deadline:
                raise InputError("item_schema takes too long to check. Make it simpler.")
            return check(*arguments)

        return timed


def _harmless(value: Any) -> Any:
    """Looks everywhere, as a $ref may point anywhere. A $schema would bring in untimed checks."""
    if isinstance(value, list):
        return [_harmless(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("pattern"), str) or "patternProperties" in value:
        raise InputError(
            "item_schema cannot have pattern or patternProperties, since a regular expression "
            "can hold the server up. Remove them."
        )
    for target in (value.get(keyword) for keyword in _REFERENCES):
        if isinstance(target, str) and not target.startswith("#"):
            raise InputError(
                f'item_schema refers to "{target[:200]}", but nothing is fetched. '
                'Copy it into $defs, and refer to "#/$defs/NAME".'
            )
    return {key: _harmless(item) for key, item in value.items() if key != "$schema"}


def _problem(error: exceptions.ValidationError | exceptions.SchemaError) -> str:
    message = error.message
    if len(message) > 300:  # it quotes the value first
        message = f"{message[:150]} ... {message[-150:]}"
    path = ".".join(map(str, error.absolute_path))
    return f"{path}: {message}." if path else f"{message}."
