"""Datasets and evaluators by name. A version never changes: restoring one adds it again."""

import re
import time
from itertools import islice
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from gradewell._core.errors import InputError, NotFoundError, did_you_mean
from gradewell._core.values import compact_json
from gradewell._store.database import Repository
from gradewell._store.labels import MOST_NOTE_CHARACTERS
from gradewell._store.runs import Run, run_of
from gradewell._store.schema import library, runs

Kind = Literal["dataset", "evaluator"]

_NAME = re.compile(r"\w[\w.-]{0,99}")
_REFERENCE = re.compile(rf"({_NAME.pattern})(?:@v?([0-9]{{1,9}}))?")


class Version(msgspec.Struct, frozen=True):
    name: str
    number: int
    content: dict[str, Any]  # an evaluator's entry, or a dataset's hash, size and columns
    dataset_key: int | None
    note: str | None
    created_at: float
    created_by: str | None = None  # the name of a server's key

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.number}"

    @property
    def described(self) -> dict[str, Any]:
        """The version as JSON, for users."""
        dated = {"note": self.note, "created_at": self.created_at, "created_by": self.created_by}
        return {"name": self.name, "version": self.number, **dated, "content": self.content}


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f'"{name[:120]}" cannot be a name. Use up to 100 letters, digits, "_", "-" and ".".'
        )


def is_reference(text: str) -> bool:
    """Whether a text has the form NAME or NAME@VERSION."""
    return bool(_REFERENCE.fullmatch(text))


class OutdatedError(Exception):
    """Another version was added after the one that a change was made from."""


class Library(Repository):
    def add(
        self,
        kind: Kind,
        name: str,
        content: dict[str, Any],
        dataset_key: int | None = None,
        note: str | None = None,
        after: int | None = None,
    ) -> tuple[Version, bool]:
        """The newest version, and whether it is new: the same content again makes none.

        `after` is the number that the newest must still have, or 0 if there must be none.
        """
        check_name(name)
        if note and len(note) > MOST_NOTE_CHARACTERS:
            raise InputError(f"A note can have {MOST_NOTE_CHARACTERS:,} characters at most.")
        with self._database.write() as connection:
            latest = next(iter(self._versions(connection, kind, library.c.name == name)), None)
            if after is not None and after != (latest.number if latest else 0):
                raise OutdatedError
            if latest and (latest.content, latest.dataset_key) == (content, dataset_key):
                return latest, False
            number = latest.number + 1 if latest else 1
            version = Version(name, number, content, dataset_key, note, time.time(), self._author)
            encoded = {"kind": kind, "content": compact_json(content)}
            connection.execute(library.insert(), msgspec.structs.asdict(version) | encoded)
        return version, True

    def restore(self, kind: Kind, reference: str) -> tuple[Version, bool]:
        if "@" not in reference:
            raise InputError(f"Say which version to restore, as in {reference}@1.")
        old = self.find(kind, reference)
        return self.add(kind, old.name, old.content, old.dataset_key, f"Restored {old.reference}")

    def find(self, kind: Kind, reference: str) -> Version:
        """NAME@VERSION, or NAME for the newest."""
        match = _REFERENCE.fullmatch(reference)
        versions = self.versions(kind, match[1] if match else reference[:120])
        wanted = int(match[2]) if match and match[2] else versions[0].number
        for version in versions:
            if version.number == wanted:
                return version
        raise NotFoundError(f"There is no {reference}. The newest is {versions[0].reference}.")

    def versions(self, kind: Kind, name: str) -> list[Version]:
        """The versions of one name, the newest first."""
        named = library.c.name == name if _NAME.fullmatch(name) else sa.false()
        with self._database.read() as connection:
            found = self._versions(connection, kind, named)
        if not found:
            hint = did_you_mean(name, [each.name for each in self.newest(kind)])
            raise NotFoundError(f'There is no {kind} "{name}" in the library.{hint}')
        return found

    def newest(self, kind: Kind) -> list[Version]:
        """The newest version of each name."""
        other = library.alias()
        later = sa.exists().where(
            other.c.kind == kind, other.c.name == library.c.name, other.c.number > library.c.number
        )
        with self._database.read() as connection:
            return self._versions(connection, kind, ~later)

    def uses(self, kind: Kind, name: str, limit: int) -> list[tuple[Run, str]]:
        """The newest runs that used any version of it, each with that version's reference."""
        mentions = runs.c.spec.contains(f'"{name}@', autoescape=True)
        query = sa.select(*self._database.columns(runs)).where(mentions)
        query = query.order_by(runs.c.key.desc())
        with self._database.read() as connection, connection.execute(query) as records:
            found = (
                (run, reference)
                for run in map(run_of, records)
                for role, reference in run.spec.versions.items()
                if (role == "data") == (kind == "dataset") and reference.startswith(f"{name}@")
            )
            return list(islice(found, limit))

    def _versions(
        self, connection: sa.Connection, kind: Kind, which: sa.ColumnElement[bool]
    ) -> list[Version]:
        query = sa.select(*self._database.columns(library)).where(library.c.kind == kind, which)
        records = connection.execute(query.order_by(library.c.name, library.c.number.desc())).all()
        return [
            Version(name, number, msgspec.json.decode(content), *rest)
            for _, name, number, content, *rest in records
        ]
