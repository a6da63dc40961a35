"""From a constructor's arguments to a judge and a rubric, and back to a definition."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import msgspec

from gradewell._evaluators.base import Evaluator
from gradewell._models.connection import Connection, ModelConfig, resolve_connection
from gradewell._prompts.prompty import Prompty, load_prompty

RUBRICS = Path(__file__).with_name("rubrics")

Rubric = str | os.PathLike[str] | Prompty | None  # in place of the class's own


def judge_connection(config: ModelConfig, credential: Any, is_reasoning_model: bool) -> Connection:
    connection = resolve_connection(config, credential=credential)
    if not is_reasoning_model:
        return connection
    options = msgspec.structs.replace(connection.options, is_reasoning_model=True)
    return dataclasses.replace(connection, options=options)


def built_in_definition(
    evaluator: Evaluator, judge: Connection, **options: Any
) -> dict[str, Any] | None:
    """None for a user's subclass, or for a judge that takes a secret to name."""
    connection = judge.definition()
    if connection is None or not evaluator.is_built_in:
        return None
    given = {name: value for name, value in options.items() if value is not None}
    return {"use": evaluator.keyword, "judge": connection, **given}


def chosen_rubric(given: Rubric, own: str | os.PathLike[str]) -> Prompty:
    if isinstance(given, Prompty):
        return given
    return load_prompty(given) if given else load_class_rubric(own)


def rubric_options(given: Rubric) -> dict[str, Any]:
    """How a definition names it."""
    if isinstance(given, Prompty):
        return {"prompty": given.source}
    return {"rubric": str(Path(given).resolve())} if given else {}


def load_class_rubric(rubric: str | os.PathLike[str]) -> Prompty:
    is_built_in = Path(rubric).name == rubric and (RUBRICS / rubric).is_file()
    return _load_built_in(str(rubric)) if is_built_in else load_prompty(rubric)


@functools.cache
def _load_built_in(name: str) -> Prompty:
    return load_prompty(RUBRICS / name)
