"""A run as eval.yaml and the command line describe it: names and paths, not objects."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from gradewell._core.errors import InputError, NotFoundError, blaming, noting_warnings, warn
from gradewell._core.settings import read_fields, validated
from gradewell._core.spec import Limits
from gradewell._core.values import as_text
from gradewell._data.mapping import references_in
from gradewell._data.readers import read_text
from gradewell._engine.job import (
    DEFAULT_MAPPING,
    TARGET_MAPPING,
    Job,
    baseline_from,
    source_in,
    stored_in,
    variant_name,
)
from gradewell._evaluators.catalog import is_built_in, plugin_named
from gradewell._evaluators.entries import (
    CRITERION,
    BuildContext,
    EvaluatorEntry,
    build_evaluator,
    parse_entry,
    with_criteria,
)
from gradewell._models.connection import (
    Connect,
    Connection,
    ModelConfig,
    NoJudgeError,
    default_judge,
    is_bare_name,
    resolve_connection,
)
from gradewell._models.providers.function import anchored_model
from gradewell._prompts.yaml_text import parse_yaml
from gradewell._store import Location, NoStoreError, Store, opened
from gradewell._store.library import is_reference
from gradewell._targets.catalog import build_target, entry_of, is_prompty_file, variants_of

Entry = dict[str, Any]  # an evaluator or a target, as it is written

_TEXT_FIELDS = ("data", "name", "description", "tags", "baseline", "cluster_by")


class Definition(Struct, frozen=True, omit_defaults=True):
    data: str | list[Any]  # files, or the rows themselves
    evaluators: dict[str, Entry | str | None] | list[str | Entry] = {}
    target: str | Entry | list[str | Entry] | None = None
    judge: str | Entry | None = None
    judge_url: str | None = None
    judge_key_env: str | None = None
    simulate: bool | str | Entry = False  # true for the judge, or else the model
    max_turns: int | None = None
    map: dict[str, Any] = {}
    name: str | None = None
    description: str | None = None
    tags: dict[str, str | int | float | bool] = {}
    where: str | list[str] = []
    limit: int | None = None
    sample: int | None = None
    skip_bad_rows: bool = False
    repeats: int = 1
    cluster_by: str | None = None
    gates: list[str] = []
    baseline: str | None = None
    stop_early: bool = False
    concurrency: int | None = None
    timeout: float | None = None
    cache: bool = True
    max_cost: float | None = None
    token_budget: int | None = None
    executor: str | None = None
    actors: int | None = None
    criteria: str | list[str] | dict[str, str] = []  # sentences, with or without names

    def overridden(self, options: Mapping[str, Any]) -> "Definition":
        """With a door's options, by their field names, over its own. None is one not given.

        Gates and conditions on rows are added to its own, so that no option loosens those.
        """
        changes = {key: value for key, value in options.items() if value is not None}
        if "limit" in changes or "sample" in changes:
            changes = {"limit": None, "sample": None, **changes}
        for key in ("gates", "where"):
            changes[key] = _texts(key, getattr(self, key)) + _texts(key, changes.get(key, []))
        for key in ("map", "tags"):
            changes[key] = getattr(self, key) | changes.get(key, {})
        return structs.replace(self, **changes)

    @property
    def conditions(self) -> list[str]:
        return _texts("where", self.where)

    def entries(self) -> dict[str, Entry]:
        """Each evaluator's entry in its full form, by name."""
        unnamed = []
        if isinstance(self.evaluators, list):
            entries = entries_for([each for each in self.evaluators if isinstance(each, str)])
            unnamed = [each for each in self.evaluators if isinstance(each, dict)]
            if not all(CRITERION in each for each in unnamed):
                raise InputError(
                    "An evaluator with options needs a name, so write evaluators as a mapping, "
                    "as in {rouge: {rouge_type: rouge1}}."
                )
        else:
            entries = {
                name: {"use": entry} if isinstance(entry, str) else dict(entry or {})
                for name, entry in self.evaluators.items()
            }
        if isinstance(self.criteria, dict):
            for name, sentence in self.criteria.items():
                if entries.setdefault(name, {CRITERION: sentence}) != {CRITERION: sentence}:
                    raise InputError(f'An evaluator and a criterion are both named "{name}".')
        else:
            sentences = [self.criteria] if isinstance(self.criteria, str) else self.criteria
            unnamed += [{CRITERION: each} for each in sentences]
        return with_criteria(entries, unnamed) if unnamed else entries


def _texts(option: str, given: object) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        example = "topic=billing" if option == "where" else "groundedness>=4"
        raise InputError(f'{option} takes a text such as "{example}", or a list of them.')
    return list(texts)


def entries_for(uses: list[str]) -> dict[str, Entry]:
    """Entries for evaluators given as `USE` or `NAME=USE`, with any options: `USE,k=5`."""
    entries: dict[str, Entry] = {}
    for text in uses:
        named, *options = re.split(r",\s*(?=\w+=)", text)
        name, _, use = named.rpartition("=")
        entry: Entry = {"use": use}
        for key, _, value in (each.partition("=") for each in options):
            entry[key] = value
            with suppress(msgspec.DecodeError, RecursionError):  # a number, true, false or a list
                entry[key] = msgspec.json.decode(value)
        name = name or _name_for(use)
        if entries.setdefault(name, entry) != entry:
            raise InputError(f'Two evaluators are named "{name}". Name one, as in other={use}.')
    return entries


def _name_for(use: str) -> str:
    path = Path(use)
    if is_prompty_file(use):
        return path.stem
    if path.suffix in (".yaml", ".yml"):  # a flow is known by its folder
        return path.resolve().parent.name
    return path.name.rpartition(":")[2].partition("@")[0] or path.resolve().name


def read_definition(path: Path) -> Definition:
    document = parse_yaml(read_text(path), origin=str(path), is_text=_is_text)
    return definition_of(document, str(path))


def _is_text(keys: tuple[str, ...], value: object, typed: str) -> bool:
    """Whether what looks like a number is text: the version 1.10, or the commit 1234e56."""
    match keys:
        case ("data", _, *_):  # a cell of a row
            return as_text(value) != typed
        case ("evaluators", _, *within) | ("target", *within):
            return is_text_in_entry(tuple(within), value, typed)
        case (field, *_) if field in _TEXT_FIELDS:
            return True
    return is_text_in_entry(keys, value, typed)


def is_text_in_entry(keys: tuple[str, ...], value: object, typed: str) -> bool:
    """A mapping's literal stays a number only where that reads as it was typed."""
    return keys[:1] == ("map",) and not isinstance(value, bool) and as_text(value) != typed


def definition_of(document: object, origin: str) -> Definition:
    if not isinstance(document, dict):
        raise InputError(f'{origin} must hold "key: value" lines, such as "data: questions.csv".')
    return read_fields(document, Definition, origin)


def jobs_of(
    definition: Definition,
    folder: Path,
    file: Path | None = None,
    *,
    store: Location | Store = None,
    connect: Connect | None = None,
    admit: Callable[[EvaluatorEntry], EvaluatorEntry] = lambda entry: entry,
) -> list[Job]:
    """A job for each of a definition's targets.

    `file` is where it was read from, for messages. A server gives its own `connect`, and an
    `admit` that each evaluator must pass before it is built.
    """
    connect = connect or partial(_connect, definition, folder)
    mappings = {DEFAULT_MAPPING: references_in(definition.map)}
    evaluators, warnings = {}, list[str]()
    for name, given in definition.entries().items():
        with _blaming(file, f"evaluators.{name}"), noting_warnings(warnings) as warnings:
            entry = admit(from_library(parse_entry(name, given), store))
            mappings[name] = entry.mapping or {}
            evaluators[name] = build_evaluator(entry, BuildContext(folder, connect))
    job = Job(
        data=source_in(definition.data, folder),
        data_label=str(file) if file and _has_rows(definition) else None,
        stored=stored_in(definition.data, folder),
        evaluators=evaluators,
        simulate=_simulator(definition.simulate, connect),
        max_turns=definition.max_turns,
        mappings={owner: mapping for owner, mapping in mappings.items() if mapping},
        where=definition.conditions,
        limit=definition.limit,
        sample=definition.sample,
        skip_bad_rows=definition.skip_bad_rows,
        repeats=definition.repeats,
        cluster_by=definition.cluster_by,
        gates=definition.gates,
        baseline=definition.baseline and baseline_from(definition.baseline, folder),
        stop_early=definition.stop_early,
        limits=Limits(**{name: getattr(definition, name) for name in Limits.__struct_fields__}),
        name=definition.name,
        description=definition.description,
        tags={key: as_text(value) for key, value in definition.tags.items()},
        warnings=warnings,
        suggest_mapping=_file_mapping if file else _flag_mapping,
    )
    if definition.target is None:
        return [job]
    with _blaming(file, "target"):
        variants = variants_of(definition.target)
        return [_aimed(job, label, target, folder, connect) for label, target in variants]


def _simulator(model: bool | ModelConfig, connect: Connect) -> Connection | bool:
    if not isinstance(model, bool):
        return connect(model)
    try:
        return model and connect(None)
    except NoJudgeError:
        return True  # an evaluator may have one of its own


def _has_rows(definition: Definition) -> bool:
    return isinstance(definition.data, list) and any(isinstance(r, dict) for r in definition.data)


def from_library(entry: EvaluatorEntry, location: Location | Store) -> EvaluatorEntry:
    """The library's evaluator that an entry names, under its options. Any other stays as it is."""
    use = entry.source
    is_name = entry.kind in ("keyword", "reference") and is_reference(use)
    if not is_name or is_built_in(use) or use.endswith((".py", ".yaml", ".yml")):
        return entry
    try:
        with opened(location, create=False) as store:
            version = store.library.find("evaluator", use)
    except (NoStoreError, NotFoundError):
        if "@" in use:
            raise
        return entry  # it may be a flow, and if not, the catalog says what there is
    if plugin := plugin_named(use):  # installing a package must not change what a name scores
        warn(f'"{use}" is taken from the library, though {plugin.package} has one of that name.')
    stored = parse_entry(entry.name, version.content | entry.options)
    mapping = stored.mapping if entry.mapping is None else entry.mapping
    return replace(stored, mapping=mapping, library_version=version.reference)


def _connect(definition: Definition, folder: Path, model: ModelConfig) -> Connection:
    url, key = definition.judge_url, definition.judge_key_env
    if model is None or model == definition.judge:
        return resolve_connection(
            anchored_model(definition.judge, folder), base_url=url, api_key_env=key
        )
    # A grader's bare model name is looked for on the judge's server.
    if (
        isinstance(model, str)
        and is_bare_name(model, url)
        and (url or _has_no_address(definition.judge))
    ):
        return resolve_connection(model, base_url=url, api_key_env=key)
    return resolve_connection(anchored_model(model, folder))


def _has_no_address(judge: str | Entry | None) -> bool:
    name = judge or default_judge() or ""
    return isinstance(name, str) and is_bare_name(name)


def _aimed(job: Job, label: str | None, target: str | Entry, folder: Path, connect: Connect) -> Job:
    entry = entry_of(target, folder)
    own = references_in(validated(entry.pop("map", {}), dict[str, Any], "map"))
    return replace(
        job,
        target=build_target(entry, folder, connect),
        mappings=job.mappings | ({TARGET_MAPPING: own} if own else {}),
        name=variant_name(job.name, label),
    )


def _blaming(file: Path | None, field: str) -> AbstractContextManager[None]:
    return blaming(f"{file}: {field}") if file else nullcontext()


def _file_mapping(key: str, column: str) -> str:
    return f'map: {{{key}: "{column}"}}' if "[" in column else f"map: {{{key}: {column}}}"


def _flag_mapping(key: str, column: str) -> str:
    if (key, column) == ("response", "COLUMN"):  # no column looks like one
        return "--map response=COLUMN, or get responses from --model MODEL or --target app.py:ask"
    return f'--map "{key}={column}"' if {" ", "["} & {*column} else f"--map {key}={column}"
