"""The draft's data, and the ways to get some."""

import asyncio
import contextlib
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import msgspec

from gradewell._api.generate import prepare_generation
from gradewell._api.library import add_dataset_apart
from gradewell._core.errors import InputError
from gradewell._core.loops import run_blocking
from gradewell._core.values import Fields, as_text
from gradewell._data.paths import MISSING, leaves, look_up
from gradewell._data.readers.reading import Reading
from gradewell._engine.job import DATASET, Stored
from gradewell._engine.traces import Selection
from gradewell._server.context import Context
from gradewell._server.portal.forms import Form, file_name, suggested_name, uploaded
from gradewell._server.portal.new.draft import MOST_GENERATED, Draft, whole_number
from gradewell._server.uploads import saved_copy
from gradewell._store import Store
from gradewell._store.library import Version
from gradewell.simulator._documents import read_documents

WINDOWS = {
    "": "All that are stored",
    "1h": "The last hour",
    "24h": "The last 24 hours",
    "7d": "The last 7 days",
}
KINDS = {
    "unanswerable": ("Unanswerable", "The document has no answer, and the app should say so."),
    "multi-hop": ("Multi-hop", "The answer takes two passages."),
    "follow-up": ("Follow-up", "A second turn, which leans on the first."),
}
TRIED_ROWS = 3
_MOST_DOCUMENT_CHARACTERS = 500_000
_PREVIEWED_ROWS = 5
_MOST_NESTED_COLUMNS = 200
_EXCERPT = 300
_BLOCKS = 20
_BLOCK_ROWS = 5
_SECONDS_TO_GENERATE = 120


@dataclass(frozen=True)
class Data:
    name: str
    total: int
    columns: list[str]
    preview: list[Fields]
    stored: Stored | None = None  # none for generated rows, which are all in the preview
    version: Version | None = None  # of a dataset
    drawn: int | None = None  # the size of a sample of traces
    head: list[Fields] | None = None  # the first rows of traces

    @cached_property
    def paths(self) -> list[str]:
        """The columns, and the values inside those that hold objects."""
        inside = (path for row in self.preview[:TRIED_ROWS] for path, _ in leaves(row))
        nested = dict.fromkeys(".".join(map(str, path)) for path in inside if len(path) > 1)
        paths = [*self.columns, *list(nested)[:_MOST_NESTED_COLUMNS]]
        return list(dict.fromkeys(filter(None, paths)))

    def excerpt(self, row: Fields, path: str) -> str:
        value = look_up(row, path)
        text = "" if value is MISSING or value is None else as_text(value)
        return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}…"

    def first_rows(self) -> list[Fields]:
        return self._with_every_column(self.preview[:TRIED_ROWS])

    def sample(self, store: Store) -> list[Fields]:
        rows = spread_rows(store, self.version) if self.version else self.head or self.preview
        return self._with_every_column(rows)

    def _with_every_column(self, rows: list[Fields]) -> list[Fields]:
        """The rows with any column that they lack, so that a mapping to it is not refused."""
        absent = [name for name in self.columns if not any(name in row for row in rows)]
        return [rows[0] | dict.fromkeys(absent), *rows[1:]]


def data_of(draft: Draft, store: Store) -> Data | None:
    if draft.source == "generate":
        rows: list[Fields] = [dict(row) for row in draft.generated]
        name = suggested_name(f"{draft.topic.strip()[:40].lower()} questions")
        columns = list(dict.fromkeys(column for row in rows for column in row))
        return Data(name, len(rows), columns, rows) if columns else None
    if draft.source == "traces":
        return _traces(draft, store) if draft.service else None
    reference = draft.uploaded if draft.source == "upload" else draft.dataset
    if not reference:
        return None
    version = store.library.find("dataset", reference)
    if draft.source == "library" and draft.version.startswith(f"{version.name}@"):
        version = store.library.find("dataset", draft.version)
    if draft.source == "library":
        draft.version = version.reference  # so that a newer one does not take its place unseen
    lines = store.datasets.lines(version.dataset_key or 0, 0, _PREVIEWED_ROWS)
    rows, content = [msgspec.json.decode(line) for line in lines], version.content
    stored = Stored(DATASET, version.reference)
    return Data(version.name, content["rows"], content["columns"], rows, stored, version)


def _traces(draft: Draft, store: Store) -> Data:
    """All are counted, but only the first are read."""
    selection = Selection(draft.service, draft.since)
    stored = selection.reference
    drawn = whole_number(draft.sample, "The sample", 1_000_000)
    most = _BLOCKS * _BLOCK_ROWS
    head = list(islice(selection.rows(store).rows(Reading()), most))
    if not head:
        raise InputError(f"No trace in {stored} has a call of a model.")
    columns = list(dict.fromkeys(name for row in head for name in row))
    # Past those, it is an upper bound: a trace with no call of a model gives no row.
    counted = selection.traces(store) if len(head) == most else head
    total = sum(1 for _ in islice(counted, drawn))
    preview = head[: min(total, _PREVIEWED_ROWS)]
    return Data(draft.service, total, columns, preview, stored, drawn=drawn, head=head)


def upload(draft: Draft, form: Form, store: Store) -> None:
    name = file_name(form)
    with uploaded(form) as path:
        version = add_dataset_apart(store, suggested_name(name), path, f"Uploaded from {name}")
    draft.uploaded = version.reference


def add_document(draft: Draft, form: Form) -> None:
    """Put an uploaded document's text after what the draft has."""
    with uploaded(form) as path:
        [passages] = read_documents(path).values()
    text = "\n\n".join([draft.document, *(each.text for each in passages)]).strip()
    if len(text) > _MOST_DOCUMENT_CHARACTERS:
        raise InputError(
            f"The text may have {_MOST_DOCUMENT_CHARACTERS:,} characters at most. "
            "For more, use gradewell generate."
        )
    draft.document = text


def generate(draft: Draft, server: Context) -> str | None:
    """Put generated questions in the draft. Returns why there are too few, if so."""
    has_document = bool(draft.document.strip())
    if not draft.topic.strip() and not has_document:
        raise InputError("Type a topic to ask about, or give a document.")
    if draft.kinds and not has_document:
        raise InputError("Those kinds of question need a document. Give one, or untick them.")
    count = whole_number(draft.count, "The number of questions", MOST_GENERATED) or 10
    model = server.policy.connect(draft.writer or None)
    with saved_copy([draft.document.encode()], "document.md") as path:
        document = path if has_document else None
        generation = prepare_generation(
            draft.topic, document, count, model, None, None, kinds=draft.kinds
        )
    is_late = True
    with contextlib.suppress(TimeoutError):
        run_blocking(asyncio.wait_for(generation.run(), _SECONDS_TO_GENERATE))
        is_late = False
    if not generation.rows:
        raise InputError("The model wrote no question in time. Try again, or choose another.")
    for row in generation.rows:
        row.pop("source", None)  # which names the temporary file
    draft.generated, draft.generated_for = generation.rows, draft.order
    return "The model ran out of time, so there are fewer." if is_late else generation.shortfall


def saved(data: Data, draft: Draft, store: Store) -> Stored:
    """Add generated questions to the library."""
    topic = draft.topic.strip()
    note = f"Generated on the topic: {topic[:200]}" if topic else "Generated from a document"
    return Stored(DATASET, add_dataset_apart(store, data.name, data.preview, note).reference)


def spread_rows(store: Store, version: Version) -> list[Fields]:
    """A hundred rows at most, in short blocks from the dataset's start to its end."""
    total, key = version.content["rows"], version.dataset_key or 0
    stride = max(_BLOCK_ROWS, total / _BLOCKS)
    starts = (int(block * stride) for block in range(_BLOCKS))
    blocks = (store.datasets.lines(key, at, at + _BLOCK_ROWS) for at in starts if at < total)
    return [msgspec.json.decode(line) for block in blocks for line in block]
