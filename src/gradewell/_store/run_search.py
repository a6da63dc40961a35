"""Finding runs among thousands. Only those that are shown are read whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from gradewell._core.values import compact_json, search_terms
from gradewell._store.database import Repository
from gradewell._store.runs import IS_LISTED, Run, run_of, status_of
from gradewell._store.schema import runs

_RUNS_PER_READ = 100
_STATE = ("key", "tags", "status", "owner", "heartbeat_at", "worker_deaths")
_WORDS = ("id", "name", "description", "spec")


class RunFilter(NamedTuple):
    text: str = ""  # each term is in the name, the description, the id, a tag or the data's name
    tag: str = ""  # as `tag_label` spells it
    status: str = ""


class Matches(NamedTuple):
    keys: list[int]  # the newest first
    tags: Counter[str]  # of all runs, matching or not


class _Data(msgspec.Struct):
    label: str


class _Spec(msgspec.Struct):
    data: _Data


def tag_label(key: str, value: str) -> str:
    return f"{key}: {value}" if value else key


class RunSearch(Repository):
    def matching(self, wanted: RunFilter) -> Matches:
        """Sifted here, since SQLite folds no case beyond ASCII, and a status depends on a lease."""
        words = search_terms(wanted.text)
        query = sa.select(*runs.c[_STATE + _WORDS if words else _STATE]).order_by(runs.c.key.desc())
        found = Matches([], Counter())
        with self._database.read() as connection:
            for record in connection.execute(query.where(IS_LISTED)):
                tags = [tag_label(*pair) for pair in msgspec.json.decode(record.tags).items()]
                found.tags.update(tags)
                if (
                    (not wanted.tag or wanted.tag in tags)
                    and (not wanted.status or wanted.status == status_of(record))
                    and (not words or _has_words(record, tags, words))
                ):
                    found.keys.append(record.key)
        return found

    def mentioning(self, text: str) -> Iterator[Run]:
        """Every run whose spec has this text as a value, and perhaps others. The newest first."""
        holds = runs.c.spec.contains(compact_json(text), autoescape=True)
        query = sa.select(runs.c.key).where(holds, IS_LISTED).order_by(runs.c.key.desc())
        return self.load([record.key for record in self._database.rows(query)])

    def load(self, keys: Sequence[int]) -> Iterator[Run]:
        """The runs with these keys, given in falling order. One deleted meanwhile is left out."""
        for start in range(0, len(keys), _RUNS_PER_READ):
            some = runs.c.key.in_(keys[start : start + _RUNS_PER_READ])
            query = sa.select(*self._database.columns(runs)).where(some).order_by(runs.c.key.desc())
            yield from map(run_of, self._database.rows(query))


def _has_words(record: sa.Row[Any], tags: list[str], words: list[str]) -> bool:
    data = msgspec.json.decode(record.spec, type=_Spec).data.label
    text = "\n".join(
        [record.id, record.name or "", record.description or "", data, *tags]
    ).casefold()
    return all(word in text for word in words)
