"""A run as eval.yaml and the command line describe it: names and paths, not objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from gradewell.core.errors import InputError
from gradewell.core.settings import refuse_unknown, validated
from gradewell.core.spec import Limits
from gradewell.core.values import as_text
from gradewell.data.readers import read_text
from gradewell.data.references import name_as_reference
from gradewell.engine.job import DEFAULT_MAPPING, TARGET_MAPPING, Job
from gradewell.evaluators.catalog import Surroundings, build_evaluator
from gradewell.models.connection import Connection, ModelConfig, resolve_connection
from gradewell.prompts.yaml_text import parse_yaml
from gradewell.targets.catalog import build_target

Entry = dict[str, Any]


class Definition(Struct, frozen=True, omit_defaults=True):
    data: str
    evaluators: dict[str, Entry | str | None] | list[str] = {}
    target: str | Entry | None = None
    judge: str | Entry | None = None
    judge_url: str | None = None
    map: dict[str, Any] = {}
    name: str | None = None
    description: str | None = None
    tags: dict[str, str | int | float | bool] = {}
    limit: int | None = None
    sample: int | None = None
    repeats: int = 1
    concurrency: int | None = None
    timeout: float | None = None
    cache: bool = True
    max_cost: float | None = None
    token_budget: int | None = None

    def entries(self) -> dict[str, Entry]:
        """Each evaluator's entry in its full form, by name."""
        if isinstance(self.evaluators, list):
            return entries_for(self.evaluators)
        return {
            name: {"use": entry} if isinstance(entry, str) else dict(entry or {})
            for name, entry in self.evaluators.items()
        }


def entries_for(uses: list[str]) -> dict[str, Entry]:
    """Entries for evaluators given as `USE` or `NAME=USE`."""
    entries: dict[str, Entry] = {}
    for text in uses:
        name, _, use = text.rpartition("=")
        name = name or use.rpartition(":")[2]
        if entries.setdefault(name, {"use": use}) != {"use": use}:
            raise InputError(f'Two evaluators are named "{name}". Name one, as in other={use}.')
    return entries


def read_definition(path: Path) -> Definition:
    document = parse_yaml(read_text(path), origin=str(path))
    if not isinstance(document, dict):
        raise InputError(f'{path} must hold "key: value" lines, such as "data: questions.csv".')
    refuse_unknown(document, Definition.__struct_fields__, str(path))
    definition: Definition = validated(document, Definition, str(path))
    return definition


def job_of(definition: Definition, folder: Path, file: Path | None = None) -> Job:
    """Build what a definition names. `file` is where it was read from, for messages."""

    def connect(judge: ModelConfig) -> Connection:
        if judge is not None and judge != definition.judge:
            return resolve_connection(judge)
        return resolve_connection(definition.judge, base_url=definition.judge_url)

    mappings = {DEFAULT_MAPPING: _references(definition.map)}
    evaluators = {}
    for name, entry in definition.entries().items():
        with _blaming(file, f"evaluators.{name}"):
            mappings[name] = _references(entry.pop("map", {}))
            evaluators[name] = build_evaluator(name, entry, Surroundings(folder, connect))
    target = None
    if (wanted := definition.target) is not None:
        with _blaming(file, "target"):
            if isinstance(wanted, dict):
                wanted = dict(wanted)
                mappings[TARGET_MAPPING] = _references(wanted.pop("map", {}))
            target = build_target(wanted, folder)
    return Job(
        data=definition.data if definition.data == "-" else folder / definition.data,
        evaluators=evaluators,
        target=target,
        mappings={owner: mapping for owner, mapping in mappings.items() if mapping},
        limit=definition.limit,
        sample=definition.sample,
        repeats=definition.repeats,
        limits=Limits(**{name: getattr(definition, name) for name in Limits.__struct_fields__}),
        name=definition.name,
        description=definition.description,
        tags={key: as_text(value) for key, value in definition.tags.items()},
        suggest_mapping=_file_mapping if file else _flag_mapping,
    )


def _references(mapping: object) -> dict[str, Any]:
    names: dict[str, Any] = validated(mapping, dict[str, Any], "map")
    return {key: name_as_reference(value) for key, value in names.items()}


@contextmanager
def _blaming(file: Path | None, field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if file is None:
            raise
        raise InputError(f"{file}: {field}: {error}") from error


def _file_mapping(key: str, column: str) -> str:
    return f"map: {{{key}: {column}}}"


def _flag_mapping(key: str, column: str) -> str:
    return f'--map "{key}={column}"' if " " in column else f"--map {key}={column}"
