"""A rule: one type of grader's way from a row to its score, built from a definition."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from msgspec import Struct, structs

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.scores import Metric, Score
from gradewell._core.settings import refuse_unknown, validated
from gradewell._core.values import Fields
from gradewell._models.connection import Connect, Connection
from gradewell._prompts.item_template import ItemTemplate

S = TypeVar("S", bound=Struct)

_RULES = {
    "string_check": "string_check:StringCheck",
    "text_similarity": "text_similarity:TextSimilarity",
    "label_model": "model_rules:LabelModel",
    "score_model": "model_rules:ScoreModel",
    "python": "python:Python",
    "multi": "multi:Multi",
}


class Spec(Struct, kw_only=True):
    """The fields of a definition. A rule replaces a model's name with its Connection."""

    type: str
    name: str


class Rule:
    """It is given a row as {"item": ..., "sample": ...}."""

    spec_type: ClassVar[type[Spec]]

    spec: Spec
    metric: Metric
    paths: tuple[str, ...]  # all that it reads, such as "item.query"
    connections: tuple[Connection, ...] = ()
    is_pure = False  # whether `compute` can do the work

    def compute(self, row: Fields) -> Score:
        raise NotImplementedError

    async def score(self, row: Fields) -> Score:
        import asyncio  # slow to import, and a direct call of a pure rule does without

        return await asyncio.to_thread(self.compute, row)

    def described(self, describe: Callable[[Connection], Any]) -> dict[str, Any]:
        """The definition as JSON, with each model in the form that `describe` gives it."""

        def plain(value: Any) -> Any:
            if isinstance(value, Rule):
                return value.described(describe)
            if isinstance(value, Connection):
                return describe(value)
            if isinstance(value, Struct):
                return {k: plain(v) for k, v in structs.asdict(value).items() if v is not None}
            if isinstance(value, Mapping):
                return {key: plain(item) for key, item in value.items()}
            return [plain(item) for item in value] if isinstance(value, list | tuple) else value

        described: dict[str, Any] = plain(self.spec)
        return described


def build_rule(name: str, definition: object, connect: Connect) -> Rule:
    if not isinstance(definition, Mapping):
        raise InputError(f'A grader is a dict with a "type", not a {type(definition).__name__}.')
    kind = choice("type", definition.get("type"), _RULES)
    module, class_name = _RULES[kind].split(":")
    cls = getattr(importlib.import_module(f"{__package__}.{module}"), class_name)
    given = {key: value for key, value in definition.items() if value is not None}
    rule: Rule = cls(read_fields({"name": name, **given}, cls.spec_type, kind), connect)
    return rule


def read_fields(given: Mapping[str, Any], shape: type[S], where: str) -> S:
    fields = {str(key): value for key, value in given.items()}
    refuse_unknown(fields, shape.__struct_fields__, where)
    read: S = validated(fields, shape, where)
    return read


def choice(field: str, value: object, known: Mapping[str, Any] | tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(
            f"{field} must be one of {', '.join(known)}, not {value!r}."
            + did_you_mean(str(value), known)
        )
    return value


@contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{field}: {error}") from None


def template(field: str, text: str) -> ItemTemplate:
    with blaming(field):
        return ItemTemplate(text)


def grader_metric(low: float | None, high: float | None, threshold: float | None) -> Metric:
    with blaming("range"):
        metric = Metric("score", low, high, style="grader")
    with blaming("pass_threshold"):
        return metric.with_threshold(threshold)
