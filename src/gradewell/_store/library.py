"""Datasets and evaluators by name. A version never changes: restoring one adds it again.

One that is deleted leaves an empty record behind, so that its number is never given out again.
"""

import re
import time
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from gradewell._core.errors import InputError, NotFoundError, did_you_mean
from gradewell._core.values import compact_json
from gradewell._store.database import Repository
from gradewell._store.datasets import delete_unused
from gradewell._store.labels import MOST_NOTE_CHARACTERS
from gradewell._store.runs import Run, run_of
from gradewell._store.schema import library, runs

Kind = Literal["dataset", "evaluator"]

_NAME = re.compile(r"\w[\w.-]{0,99}")
_REFERENCE = re.compile(rf"({_NAME.pattern})(?:@v?([0-9]{{1,9}}))?")
_DELETED = {"dataset": "ex-dataset", "evaluator": "ex-evaluator"}
_YAML = "#"  # its key in the stored content, which no entry can have


class Version(msgspec.Struct, frozen=True):
    name: str
    number: int
    content: dict[str, Any]  # an evaluator's entry, or a dataset's hash, size and columns
    dataset_key: int | None
    note: str | None
    created_at: float
    created_by: str | None = None  # the name of a server's key
    yaml: str = ""  # some or all of an evaluator's entry as it was typed, if that has comments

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
        yaml: str = "",
    ) -> tuple[Version, bool]:
        """The newest version, and whether it is new: the same content again makes none.

        `after` is the number that the newest must still have, or 0 if there must be none.
        """
        check_name(name)
        if note and len(note) > MOST_NOTE_CHARACTERS:
            raise InputError(f"A note can have {MOST_NOTE_CHARACTERS:,} characters at most.")
        with self._database.write() as connection:
            latest = next(iter(self._versions(connection, kind, library.c.name == name)), None)
            held = latest and (latest.content, latest.dataset_key, latest.yaml)
            if latest and held == (content, dataset_key, yaml):
                return latest, False
            if after is not None and after != (latest.number if latest else 0):
                raise OutdatedError
            ever = library.c.kind.in_([kind, _DELETED[kind]]), library.c.name == name
            last = connection.scalar(sa.select(sa.func.max(library.c.number)).where(*ever)) or 0
            now, author = time.time(), self._author
            version = Version(name, last + 1, content, dataset_key, note, now, author, yaml)
            record = msgspec.structs.asdict(version)
            stored = content | {_YAML: text} if (text := record.pop("yaml")) else content
            encoded = {"kind": kind, "content": compact_json(stored)}
            connection.execute(library.insert(), record | encoded)
        return version, True

    def restore(self, kind: Kind, reference: str) -> tuple[Version, bool]:
        if "@" not in reference:
            raise InputError(f"Say which version to restore, as in {reference}@1.")
        old = self.find(kind, reference)
        note = f"Restored {old.reference}"
        return self.add(kind, old.name, old.content, old.dataset_key, note, yaml=old.yaml)

    def delete(self, kind: Kind, reference: str) -> list[Version]:
        """NAME@VERSION, or NAME for all its versions. Runs keep their own rows and definitions."""
        found = self.find(kind, reference)
        doomed = [found] if "@" in reference else self.versions(kind, found.name)
        emptied = library.update().values(
            kind=_DELETED[kind], content="{}", dataset_key=None, note=None
        )
        with self._database.write() as connection:
            for each in doomed:
                connection.execute(emptied.where(_is(kind, each.name, each.number)))
                if each.dataset_key is not None:
                    delete_unused(connection, each.dataset_key)
        return doomed

    def find(self, kind: Kind, reference: str) -> Version:
        """NAME@VERSION, or NAME for the newest."""
        match = _REFERENCE.fullmatch(reference)
        if match and match[2]:
            gone = sa.select(library.c.number).where(_is(_DELETED[kind], match[1], int(match[2])))
            if self._database.rows(gone):
                raise NotFoundError(
                    f"The {kind} {reference} was deleted. Runs that used it keep their own copy."
                )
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

    def uses(self, kind: Kind, version: Version) -> list[Run]:
        """The runs that used a version, the newest first."""
        mentions = runs.c.spec.contains(f'"{version.reference}"', autoescape=True)
        query = sa.select(*self._database.columns(runs)).where(mentions)
        return [
            run
            for run in map(run_of, self._database.rows(query.order_by(runs.c.key.desc())))
            if any(
                (role == "data") == (kind == "dataset") and reference == version.reference
                for role, reference in run.spec.versions.items()
            )
        ]

    def _versions(
        self, connection: sa.Connection, kind: Kind, which: sa.ColumnElement[bool]
    ) -> list[Version]:
        query = sa.select(*self._database.columns(library)).where(library.c.kind == kind, which)
        records = connection.execute(query.order_by(library.c.name, library.c.number.desc())).all()
        return [_version(*record[1:]) for record in records]


def _version(name: str, number: int, stored: str, *rest: Any) -> Version:
    content = msgspec.json.decode(stored)
    yaml = content.pop(_YAML, "")
    return msgspec.structs.replace(Version(name, number, content, *rest), yaml=yaml)


def _is(kind: str, name: str, number: int) -> sa.ColumnElement[bool]:
    return sa.and_(library.c.kind == kind, library.c.name == name, library.c.number == number)
