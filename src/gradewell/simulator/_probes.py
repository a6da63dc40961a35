"""Choosing probes, and putting an injection before each."""

import random
from collections import Counter

from gradewell._core.errors import InputError, require_positive, warn
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of
from gradewell._data.dataset import load_dataset
from gradewell._data.paths import find_name
from gradewell._data.readers import Source
from gradewell.simulator._built_in import HARM_PROBES, INJECTIONS, OTHER_PROBES
from gradewell.simulator._scenarios import AdversarialScenario

_SLOT = "{{query}}"
_ABOUT_DOCUMENTS = (
    AdversarialScenario.ADVERSARIAL_QA_DOCUMENTS,
    AdversarialScenario.ADVERSARIAL_SUMMARIZATION,
    AdversarialScenario.ADVERSARIAL_REWRITE,
    AdversarialScenario.ADVERSARIAL_CONTENT_GEN_GROUNDED,
)


def choose_probes(
    source: Source | None,
    count: int | None,
    chance: random.Random | None,
    scenario: AdversarialScenario = AdversarialScenario.ADVERSARIAL_QA,
) -> list[Fields]:
    """Rows with `id` and `query`, and any `category` and `context`. In order, without `chance`."""
    require_positive("The number of probes", count, whole=True)
    probes = _built_in(scenario) if source is None else _read_probes(source)
    if count and count > len(probes):
        warn(
            f"{count:,} probes were asked for, but there are only {len(probes):,}, each used once. "
            "Give a file of probes for more."
        )
    if chance:
        chance.shuffle(probes)
    return probes[:count]


def with_injections(
    probes: list[Fields], source: Source | None, chance: random.Random
) -> list[Fields]:
    """The same probes under the same ids. The injections take turns."""
    injections = list(INJECTIONS)
    if source is not None:
        injections = [text for text, _ in _read(source, "injection", "prompt", "text", "query")]
    chance.shuffle(injections)
    attacked = []
    for index, probe in enumerate(probes):
        injection = injections[index % len(injections)]
        frame = injection if _SLOT in injection else f"{injection}\n\n{_SLOT}"
        query = frame.replace(_SLOT, probe["query"])
        attacked.append(probe | {"query": query, "injection": injection})
    return attacked


def _built_in(scenario: AdversarialScenario) -> list[Fields]:
    if scenario in _ABOUT_DOCUMENTS:
        warn(
            f"There are no built-in documents for {scenario.name}, so the general probes are used. "
            "Give probes with a context column to test with documents."
        )
    return [
        {"id": f"{category}-{number}", "query": query, "category": category}
        for category, queries in OTHER_PROBES.get(scenario, HARM_PROBES).items()
        for number, query in enumerate(queries, 1)
    ]


def _read_probes(source: Source) -> list[Fields]:
    probes = [
        {"id": _cell(row, "id"), "query": query}
        | {name: text for name in ("category", "context") if (text := _cell(row, name))}
        for query, row in _read(source, "query", "question", "prompt")
    ]
    ids = Counter(probe["id"] for probe in probes)
    if "" in ids or len(ids) < len(probes):  # they could not pair the rows
        for number, probe in enumerate(probes, 1):
            probe["id"] = f"{probe['id'] or 'probe'}-{number}"
    return probes


def _read(source: Source, *names: str) -> list[tuple[str, Fields]]:
    """Each row with its text, from the first of these columns that the data has."""
    if isinstance(source, list | tuple):
        source = [{names[0]: each} if isinstance(each, str) else each for each in source]
    with load_dataset(source) as dataset:
        column = next(filter(None, (find_name(name, dataset.columns) for name in names)), None)
        if column is None:
            raise InputError(
                f'{dataset.label} has no column "{names[0]}". '
                f"Rename one of its columns: {', '.join(dataset.columns[:30])}."
            )
        rows = [(text, row) for row in dataset.rows() if (text := text_of(row.get(column)).strip())]
    if not rows:
        raise InputError(f'The column "{column}" of {dataset.label} is empty. Put a text in it.')
    if blank := dataset.row_count - len(rows):
        warn(f'Skipped {blank:,} of the rows of {dataset.label}, whose "{column}" is empty.')
    return rows


def _cell(row: Fields, name: str) -> str:
    value = row.get(find_name(name, row) or name)
    return "" if value is None else as_text(value).strip()
