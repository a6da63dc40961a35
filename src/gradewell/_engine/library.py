"""Names in a definition that stand for the library's datasets and evaluators."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gradewell._core.errors import NotFoundError, warn
from gradewell._engine.job import Job
from gradewell._evaluators.catalog import VERSION_KEY, is_built_in, plugin_named
from gradewell._store import Location, NoStoreError, Store, opened
from gradewell._store.library import is_reference

DATASET_PREFIX = "dataset:"


def expanded(name: str, entry: dict[str, Any], location: Location | Store) -> dict[str, Any]:
    """A library evaluator's own entry, under the given options. Any other entry stays as it is."""
    use = entry.get("use", None if {"type", "flow", "prompty"} & entry.keys() else name)
    if not isinstance(use, str) or not is_reference(use) or is_built_in(use):
        return entry
    if use.endswith((".prompty", ".py", ".yaml", ".yml")):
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
    options = {key: value for key, value in entry.items() if key != "use"}
    return {**version.content, **options, VERSION_KEY: version.reference}


def dataset_in(data: object, folder: Path) -> str | None:
    """The library's dataset that the data may name. A file of that name comes first."""
    if not isinstance(data, str):
        return None
    if data.startswith(DATASET_PREFIX):
        return data.removeprefix(DATASET_PREFIX)
    is_bare = is_reference(data) and not Path(data).suffix and not (folder / data).exists()
    return data if is_bare else None


def with_dataset(job: Job, store: Store) -> Job:
    version = store.library.find("dataset", job.dataset or "")
    rows = store.datasets.rows(version.dataset_key or 0)
    return replace(job, data=rows, dataset=version.reference, data_label=version.reference)
