"""Checks of a response that is JSON: against the true value, or against a schema."""

import os
from collections.abc import Iterable
from pathlib import Path as FilePath
from typing import Any, ClassVar, Literal, get_args

from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import Outcome, Score
from gradewell._core.step import Takes
from gradewell._core.values import Fields, as_text, is_blank, one_line, to_json_value
from gradewell._data.lists import list_in
from gradewell._evaluators.answers import said
from gradewell._evaluators.base import EMPTY, one_of
from gradewell._evaluators.matches.base import MatchEvaluator, check_each, listed, shown
from gradewell._text.equality import NO_JSON, Path, fields_of, is_same_json, json_in

Alternatives = Literal["auto", "always", "never"]

_MOST_FIELDS = 200
_SCHEMA_SECONDS = 2.0
_ABSENT = object()
_AMBIGUOUS = (
    "ground_truth is a list, and the response is one object of it. Set json_match's alternatives "
    "to always if any one is right, or to never if the whole list is wanted"
)


def _value_of(given: Any) -> Any:
    return json_in(given) if isinstance(given, str) else given


def _is_an_object_in(truth: Any, value: Any) -> bool:
    items = truth if isinstance(truth, list) and isinstance(value, dict) else []
    return any(is_same_json(item, value) for item in items)


def _unreadable(response: Any) -> str:
    return (
        EMPTY if is_blank(response) else "The response is not JSON, and has none in a code fence."
    )


class JsonMatchEvaluator(MatchEvaluator):
    """Whether the response is the true JSON value, key order aside, with a score for each field.

    No field may be missing or extra, and the order of a list counts. `1` is `1.0`, but neither
    `"1"` nor `true`, and a null is not a missing field. Each field is scored as `PATH_correct`,
    with a list as one field. Over 200 fields are refused, unless `field_scores` is false.

    Several true answers are a list of JSON texts. Any other list is the answer itself, and a
    response that is just one of its objects is the row's error, since it could be right or
    incomplete. `alternatives="always"` or `"never"` settles it.
    """

    keyword = "json_match"
    title = "JSON match"
    option_help: ClassVar = {
        "field_scores": "Whether each field of the true answer gets a score of its own.",
        "alternatives": "Whether a true answer that is a list holds several right answers. auto: "
        "if its items are JSON texts.",
    }

    def __init__(
        self, *, field_scores: bool = True, alternatives: Alternatives = "auto", **unknown: object
    ) -> None:
        super().__init__(**unknown)
        if not isinstance(field_scores, bool):
            raise InputError(f"field_scores must be true or false, not {field_scores!r}.")
        self._scores_fields = field_scores
        self._alternatives = one_of("alternatives", alternatives, get_args(Alternatives))
        self._define(field_scores=field_scores, alternatives=alternatives)

    def check_rows(self, rows: Iterable[Fields]) -> None:
        paths: set[Path] = set()

        def count(row: Fields) -> None:
            for truth in self._truths(row.get("ground_truth")):
                paths.update(path for path, _ in fields_of(truth))
            _refuse_too_many(len(paths))

        if self._scores_fields:
            check_each(rows, count)

    def _truths(self, written: Any) -> list[Any]:
        if is_blank(written):
            return []
        truth = _value_of(written)
        given = truth if isinstance(truth, list) else list_in(written)
        if not given or self._alternatives == "never":
            return [truth]
        # An item may be the text of an object or a list, as a cell is.
        items = [v if isinstance(v := _value_of(item), dict | list) else item for item in given]
        are_texts = all(item is not each for item, each in zip(items, given, strict=True))
        return items if are_texts or self._alternatives == "always" else [truth]

    def compute(self, inputs: Fields) -> Outcome:
        written = inputs.get("ground_truth")
        if not (truths := self._truths(written)):
            return self._skip()
        if truths[0] is NO_JSON:
            raise RowError("input", f"ground_truth is not JSON: {shown(written)}")
        # The true value may itself look like an agent's message.
        is_plain = said(inputs, "ground_truth") is written or inputs.get("response") is None
        response = said(inputs) if is_plain else inputs["response"]
        value = _value_of(response)
        if self._alternatives == "auto" and _is_an_object_in(_value_of(written), value):
            raise RowError("input", _AMBIGUOUS)
        truth = min(truths, key=lambda t: (not is_same_json(t, value), len(_faults(t, value))))
        faults = _faults(truth, value)
        if value is NO_JSON:
            outcome = self._verdict(_unreadable(response))
        else:
            outcome = self._verdict(f"{listed(faults, '; ')}." if faults else None)
        return _with_fields(outcome, truth, value) if self._scores_fields else outcome


def _refuse_too_many(fields: int) -> None:
    if fields > _MOST_FIELDS:
        raise InputError(
            f"The true answers have over {_MOST_FIELDS} different fields, which is too many to "
            "score each. Set field_scores to false."
        )


def _faults(truth: Any, value: Any, path: str = "") -> list[str]:
    if not (isinstance(truth, dict) and isinstance(value, dict)):
        if is_same_json(truth, value):
            return []
        given = "no JSON" if value is NO_JSON else shown(value)
        return [f"{path[:-1] or 'The value'} should be {shown(truth)}, not {given}"]
    faults = []
    for key in truth | value:
        name = path + one_line(key, 80)
        if key in truth and key in value:
            faults += _faults(truth[key], value[key], f"{name}.")
        else:
            faults.append(f"{name} is {'missing' if key in truth else 'not expected'}")
    return faults


def _with_fields(outcome: Outcome, truth: Any, value: Any) -> Outcome:
    """The suffix keeps a field such as `error` or `test_result` apart from a result's own keys."""
    given: Fields = {}
    for path, expected in fields_of(truth):
        found = value
        for key in path:
            found = found.get(key, _ABSENT) if isinstance(found, dict) else _ABSENT
        name = f"{one_line('.'.join(path))}_correct"
        given[name] = given.get(name, True) and is_same_json(expected, found)
    _refuse_too_many(len(given))
    scores = [
        Score(name, value=float(is_right), passed=is_right) for name, is_right in given.items()
    ]
    return Outcome(outcome.scores + scores, given or None)


class JsonSchemaEvaluator(MatchEvaluator):
    """Whether the response is JSON that fits a JSON Schema: 1 or 0.

    A `$ref` must point inside the schema. `format` is not checked, and `patternProperties` is
    refused.
    """

    keyword = "json_schema"
    title = "JSON Schema"
    inputs: tuple[str, ...] = ("response", "schema")
    takes = Takes(other_cure="Or give json_schema the option schema, or schema_file.")
    text_options = ("schema",)
    option_help: ClassVar = {
        "schema": "The schema, or a list of which any may fit. With none, each row has its own.",
        "schema_file": "A JSON file that holds the schema.",
    }

    def __init__(
        self,
        schema: str | dict[str, Any] | list[dict[str, Any]] | None = None,
        *,
        schema_file: str | os.PathLike[str] | None = None,
        **unknown: object,
    ) -> None:
        super().__init__(**unknown)
        if schema_file is not None:
            if schema is not None:
                raise InputError("Give json_schema a schema or a schema_file, not both.")
            schema = _read(FilePath(schema_file))
        self._schemas = schemas_in(to_json_value(schema))
        if schema is not None and not self._schemas:
            raise InputError('The schema is empty. For any JSON, write "{}".')
        if self._schemas:
            self.inputs = ("response",)
        self._define(schema=self._schemas or None)

    def check_rows(self, rows: Iterable[Fields]) -> None:
        if not self._schemas:
            check_each(rows, lambda row: schemas_in(row.get("schema")))

    def compute(self, inputs: Fields) -> Outcome:
        if not (schemas := self._schemas or schemas_in(inputs.get("schema"))):
            return self._skip("schema")
        response = said(inputs)
        value = _value_of(response)
        return self._verdict(_unreadable(response) if value is NO_JSON else misfit(value, schemas))


def _read(file: FilePath) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"The schema_file cannot be read: {error}") from None


def schemas_in(written: Any) -> list[Fields]:
    """One schema or a list of them, perhaps as JSON text. A faulty one is refused."""
    if is_blank(written):
        return []
    value = _value_of(written)
    schemas = value if isinstance(value, list) else [value]
    for schema in schemas:
        if not isinstance(schema, dict):
            raise InputError(f"A schema must be a JSON object, not {shown(as_text(written))}.")
        misfit(None, [schema])
    return schemas


def misfit(value: Any, schemas: list[Fields]) -> str | None:
    """Why the value does not fit the first schema, if it fits none."""
    from gradewell._data.schemas import SafeSchema  # jsonschema is slow to import

    problems = [
        SafeSchema(each, "The schema", seconds=_SCHEMA_SECONDS, patterns="run").problem_of(value)
        for each in schemas
    ]
    return problems[0] if all(problems) else None
