"""Adding to the library, and telling two versions apart."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gradewell._core.errors import InputError, NotFoundError
from gradewell._core.secrets import hidden, holds_key
from gradewell._core.settings import FILE_NAME, Settings, read_fields
from gradewell._core.values import Fields, as_text, digest, one_line
from gradewell._data.dataset import Dataset, load_dataset
from gradewell._data.paths import find_name
from gradewell._data.readers import Source, read_text
from gradewell._data.where import Rows, group_name
from gradewell._engine.definition import Definition, is_text_in_entry
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import evaluator_class, keywords, path_options
from gradewell._evaluators.entries import BuildContext, EvaluatorEntry, build_evaluator, parse_entry
from gradewell._evaluators.judging.verdicts import Scale
from gradewell._evaluators.listing import Listing
from gradewell._models.connection import UNCALLED_MODEL, Connection, ModelConfig, resolve_connection
from gradewell._prompts.untrusted import parse_untrusted_prompty
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._reports.run import StoredRun
from gradewell._reports.wording import counted
from gradewell._store import Store
from gradewell._store.library import Kind, OutdatedError, Version, check_name
from gradewell._targets.catalog import is_prompty_file

_EXAMPLES = range(10)


def add_dataset(
    store: Store,
    name: str,
    data: Source,
    note: str | None,
    where: Sequence[str] = (),
    label: str | None = None,
) -> tuple[Version, bool]:
    check_name(name)
    with load_dataset(data, where=where, label=label) as dataset:
        return _add_rows(store, name, dataset, note)


class Added(NamedTuple):
    """What became of rows that were offered to a dataset."""

    version: Version  # its newest
    rows: int  # that were added. With none, no version was made
    repeated: int  # left out, as the dataset has them
    shared_ids: int  # added with the id of another row

    def __str__(self) -> str:
        version = self.version
        if not self.rows:
            return f"Unchanged: {version.reference} already has those rows."
        new = counted(self.rows, "new row")
        text = f"Added {version.reference}: {new}, {version.content['rows']:,} in all."
        if self.repeated:
            text += f" Left out as duplicates: {self.repeated:,}."
        if self.shared_ids:
            text += f" Rows that share an id with a different one: {self.shared_ids:,}."
        return text


def append_dataset(
    store: Store,
    name: str,
    data: Source,
    note: str | None,
    where: Sequence[str] = (),
    label: str | None = None,
) -> Added:
    check_name(name)
    with load_dataset(data, where=where, label=label) as dataset:
        origin = _from(label or Path(dataset.label).name, " and ".join(where), note)
        return _add_distinct(store, name, dataset.rows, origin, append=True)


def add_run_rows(
    run: StoredRun,
    positions: Iterable[int],
    name: str,
    picked_by: str,
    *,
    note: str | None = None,
    append: bool = True,
) -> Added:
    """Keep rows of a run as data: their own cells, and nothing that the run made of them."""
    check_name(name)
    if not (wanted := set(positions)):
        raise InputError("No row matches, so there is nothing to add.")

    def rows() -> Iterator[Fields]:
        return (row for at, row in enumerate(run.data()) if at in wanted)

    origin = _from(f"run {run.id}", picked_by, note)
    return _add_distinct(run.store, name, rows, origin, append=append)


def _from(origin: str, picked_by: str, note: str | None) -> str:
    origin += picked_by and f" where {one_line(picked_by)}"
    return f"{note} (from {origin})" if note else f"From {origin}"


def _add_distinct(store: Store, name: str, rows: Rows, note: str, *, append: bool) -> Added:
    """If another version arrives meanwhile, it begins again from that one, so no row is lost."""
    while True:
        with suppress(OutdatedError):
            latest = None
            with suppress(NotFoundError):
                latest = store.library.find("dataset", name) if append else None
            merger = _Merger()
            old = store.datasets.rows(latest.dataset_key or 0) if latest else ()
            with Dataset(name, merger.merge(old, rows())) as dataset:
                if latest and not merger.added:
                    return Added(latest, 0, merger.repeated, 0)
                after = (latest.number if latest else 0) if append else None
                version, is_new = _add_rows(store, name, dataset, note, after)
            return Added(version, merger.added * is_new, merger.repeated, merger.shared_ids)


class _Merger:
    """Joins rows to others, each once, and counts them."""

    added = repeated = shared_ids = 0

    def merge(self, old: Iterable[Fields], new: Iterable[Fields]) -> Iterator[Fields]:
        """The old rows stay first, since comparisons pair the rows of one id in their order."""
        seen, ids = set(), set()
        for is_new, rows in ((False, old), (True, new)):
            for row in rows:
                # A table has an empty cell where JSON leaves the key out.
                content = digest({key: cell for key, cell in row.items() if cell is not None})
                if is_new and content in seen:
                    self.repeated += 1
                    continue
                row_id = group_name(row.get("id"))
                self.added += is_new
                self.shared_ids += is_new and row_id is not None and row_id in ids
                seen.add(content)
                ids.add(row_id)
                yield row


def add_dataset_apart(store: Store, name: str, data: Source, note: str | None) -> Version:
    """Add rows as a dataset of their own: a name that other rows have becomes NAME-2, and so on."""
    taken = {each.name for each in store.library.newest("dataset")}
    with load_dataset(data) as dataset:
        key, free, number = store.datasets.add(dataset), name, 1
        while free in taken:
            for version in store.library.versions("dataset", free):
                if version.dataset_key == key:
                    return version
            number += 1
            free = f"{name[:90]}-{number}"
        return _add_rows(store, free, dataset, note)[0]


def _add_rows(
    store: Store, name: str, dataset: Dataset, note: str | None, after: int | None = None
) -> tuple[Version, bool]:
    content = {"hash": dataset.version, "rows": dataset.row_count, "columns": dataset.columns}
    if encodings := ", ".join(sorted(set(dataset.reading.encodings.values()))):
        note = f"{note} (read as {encodings})" if note else f"Read as {encodings}"
    return store.library.add("dataset", name, content, store.datasets.add(dataset), note, after)


def entry_in(file: Path) -> tuple[dict[str, Any], str]:
    """A .prompty file, or an entry of eval.yaml's `evaluators` as YAML or JSON with its text."""
    if is_prompty_file(file):
        return {"prompty": read_text(file)}, ""
    text = read_text(file) if file.suffix != ".py" else ""
    entry = parse_yaml(text, origin=str(file), is_text=is_text_in_entry)
    if not isinstance(entry, dict):
        raise InputError(
            f"{file} must be a .prompty file, or YAML or JSON that holds a grader or a built-in "
            "evaluator with its options. Python code goes in a python grader."
        )
    return entry, text


def add_evaluator(
    store: Store,
    name: str,
    entry: dict[str, Any],
    note: str | None,
    yaml: str = "",
    after: int | None = None,
) -> tuple[Version, bool]:
    """Add an entry that works and names no file, since a file could change under a version.

    `yaml` is the text that some or all of it was read from, which is kept for its comments.
    """
    check_name(name)
    if name in keywords():
        raise InputError(f"{name} is a built-in evaluator or a plugin. Choose another name.")
    uncalled_evaluator(parse_entry(name, entry))
    if "prompty" in entry:
        metadata = parse_untrusted_prompty(entry["prompty"], origin=name).metadata
        if slip := Scale.slip_in(metadata, f"{name}: metadata"):
            raise InputError(slip)
    yaml = yaml if "#" in yaml else ""
    if holds_key(entry) or hidden(yaml) != yaml:
        raise InputError(f"{name} holds a key or a password, which the library does not store.")
    return store.library.add("evaluator", name, entry, note=note, after=after, yaml=yaml)


def delete_versions(store: Store, kind: Kind, reference: str, settings: Settings) -> list[Version]:
    """An evaluator that a monitor needs stays: without it, the server would not even start."""
    found = store.library.find(kind, reference)
    takes_all = "@" not in reference or len(store.library.versions(kind, found.name)) == 1
    for monitor, fields in settings.monitors.items() if kind == "evaluator" else ():
        given = {"data": "-", "evaluators": fields.get("evaluators", [])}
        entries = read_fields(given, Definition, f"{FILE_NAME}: monitors.{monitor}").entries()
        for each in entries.items():
            name, _, number = parse_entry(*each).source.partition("@")
            if name == found.name and (takes_all or number.lstrip("v") == str(found.number)):
                raise InputError(
                    f"The monitor {monitor} scores with {reference}, so it cannot be deleted. "
                    f"Take it out of monitors.{monitor} in {FILE_NAME}, and restart the server."
                )
    return store.library.delete(kind, reference)


def uncalled_evaluator(
    entry: EvaluatorEntry, on_model: Callable[[ModelConfig], object] = lambda _: None
) -> Evaluator:
    """A library entry's evaluator, to check or to describe. It has no real judge.

    `on_model` is told each model that it asks for. None is the run's judge.
    """
    stands_alone = entry.kind in ("grader", "rubric") or (
        entry.kind == "keyword"
        and path_options(evaluator_class(entry.source)).isdisjoint(entry.options)
    )
    if not stands_alone:
        raise InputError(
            "A library evaluator is a Prompty text, a grader, or a built-in one with options that "
            "name no file."
        )

    def connect(model: ModelConfig) -> Connection:
        if isinstance(model, Mapping):
            raise InputError("The library holds a model's name only, never its address or key.")
        on_model(model)
        return resolve_connection(UNCALLED_MODEL)  # which model it is, is settled when it runs

    return build_evaluator(entry, BuildContext(connect=connect))


def copy_of(listing: Listing) -> dict[str, Any]:
    """An entry that scores as the built-in evaluator does, with its rubric open to change."""
    use = {} if listing.rubric_stands_alone else {"use": listing.name}
    return use | ({"prompty": listing.rubric} if listing.rubric else {})


def apart_from_yaml(version: Version) -> dict[str, Any]:
    """What a library evaluator holds besides the YAML that was kept for its comments."""
    typed = parse_yaml(version.yaml, origin=version.reference) or {}
    return {key: value for key, value in version.content.items() if key not in typed}


def options_text(version: Version) -> str:
    """A library evaluator's options as YAML, with their comments."""
    options = {key: value for key, value in apart_from_yaml(version).items() if key != "prompty"}
    return yaml_of(options) + (version.yaml and version.yaml.rstrip("\n") + "\n")


def evaluator_text(version: Version) -> str:
    """A library evaluator's options, and then its rubric."""
    rubric: str = apart_from_yaml(version).get("prompty", "")
    return (options_text(version) + rubric).strip("\n") + "\n"


def evaluator_diff(old: Version, new: Version) -> str:
    before, after = (evaluator_text(each).split("\n")[:-1] for each in (old, new))
    lines = difflib.unified_diff(before, after, old.reference, new.reference, lineterm="")
    return "".join(f"{line}\n" for line in lines)


class RowDiff(msgspec.Struct):
    count: int = 0
    examples: list[Fields] = []


class DatasetDiff(msgspec.Struct):
    matched_by: str | None  # the id column. Without one, a changed row is removed and added
    columns_added: list[str]
    columns_removed: list[str]
    unchanged: int = 0
    added: RowDiff = msgspec.field(default_factory=RowDiff)
    removed: RowDiff = msgspec.field(default_factory=RowDiff)
    changed: RowDiff = msgspec.field(default_factory=RowDiff)  # each as it now is
    changed_from: list[Fields] = []  # those examples as they were


def dataset_diff(store: Store, old: Version, new: Version, shown: range = _EXAMPLES) -> DatasetDiff:
    """Equal rows are paired first, and then those that have the same id.

    `shown` says which of the added, the removed and the changed rows to give as examples.
    """
    before, after = old.content["columns"], new.content["columns"]
    id_column = find_name("id", [column for column in before if column in after])
    unshared = set(before) ^ set(after)

    def summaries(version: Version) -> Iterator[tuple[int, str, str]]:
        """Each row's position, content and id."""
        for position, row in enumerate(store.datasets.rows(version.dataset_key or 0)):
            cells = {k: v for k, v in row.items() if not is_no_cell(v, k in unshared)}
            row_id = as_text(cells.get(id_column, "")).strip() if id_column else ""
            yield position, digest(cells), row_id

    def examples(version: Version, positions: Iterable[int]) -> list[Fields]:
        if not (wanted := list(islice(positions, shown.start, shown.stop))):
            return []
        lines = store.datasets.lines_at(version.dataset_key or 0, sorted(wanted))
        return [msgspec.json.decode(lines[position]) for position in wanted]

    left: dict[int, str] = {}  # the ids of the old rows that have no partner yet, by position
    by_content: dict[str, list[int]] = defaultdict(list)
    for position, content, row_id in summaries(old):
        left[position] = row_id
        by_content[content].append(position)
    added: dict[int, str] = {}
    for position, content, row_id in summaries(new):
        if equal := by_content.get(content):
            del left[equal.pop()]
        else:
            added[position] = row_id
    unchanged = new.content["rows"] - len(added)
    by_id: dict[str, list[int]] = defaultdict(list)
    for position, row_id in reversed(left.items()):
        by_id[row_id].append(position)
    changed = {at: by_id[each].pop() for at, each in added.items() if each and by_id.get(each)}
    for now, then in changed.items():
        del added[now], left[then]
    return DatasetDiff(
        id_column,
        [column for column in after if column not in before],
        [column for column in before if column not in after],
        unchanged,
        RowDiff(len(added), examples(new, added)),
        RowDiff(len(left), examples(old, left)),
        RowDiff(len(changed), examples(new, changed)),
        examples(old, changed.values()),
    )


def is_no_cell(value: object, is_in_one_version: bool) -> bool:
    """Whether a value is as good as absent. An empty column that comes or goes changes no row."""
    return value is None or (is_in_one_version and value == "")
