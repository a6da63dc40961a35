"""Where runs are kept."""

import copy
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Self

from gradewell._core.errors import InputError
from gradewell._store.caches import Derived, Replies
from gradewell._store.database import Database, Postgres, Sqlite
from gradewell._store.datasets import Datasets
from gradewell._store.documents import Documents
from gradewell._store.evals import EvalRuns, Evals, Files
from gradewell._store.keys import Keys
from gradewell._store.labels import Labels
from gradewell._store.library import Library
from gradewell._store.monitors import Monitors
from gradewell._store.posts import Posts
from gradewell._store.queue import Queue
from gradewell._store.results import Results
from gradewell._store.run_search import RunSearch
from gradewell._store.runs import Runs
from gradewell._store.schema import AUDIT, THEMES
from gradewell._store.traces import Traces

Location = str | os.PathLike[str] | None

_FILE_NAME = "gradewell.db"


class Store:
    """In a folder or at a PostgreSQL URL: the one given, or GRADEWELL_STORE, or .gradewell."""

    def __init__(self, location: Location = None, *, create: bool = True) -> None:
        given = os.fspath(location or os.environ.get("GRADEWELL_STORE") or ".gradewell")
        dialect = Postgres(given) if "://" in given else _sqlite_in(given, create)
        self.label = dialect.label
        self.location = given if "://" in given else self.label  # never shown: it has any password
        self.folder = dialect.folder  # None for PostgreSQL
        self.author: str | None = None
        self._database = Database(dialect)
        self.keys = Keys(self._database)
        self.audits = Documents(self._database, AUDIT)
        self.themes = Documents(self._database, THEMES)
        self.library = Library(self._database)
        self.posts = Posts(self._database)
        self.queue = Queue(self._database)
        self.datasets = Datasets(self._database)
        self.derived = Derived(self._database)
        self.evals = Evals(self._database)
        self.eval_runs = EvalRuns(self._database)
        self.files = Files(self._database)
        self.replies = Replies(self._database)
        self.traces = Traces(self._database)
        self.runs = Runs(self._database)
        self.run_search = RunSearch(self._database)
        self.results = Results(self._database, self.datasets, self.runs)
        self.labels = Labels(self._database, self.results)
        self.monitors = Monitors(self._database, self.traces)

    def used_by(self, author: str | None) -> Self:
        """The same open store, in which new runs and versions bear a key's name."""
        view = copy.copy(self)
        view.author = author
        view.runs, view.library = Runs(self._database, author), Library(self._database, author)
        return view

    def shrink(self) -> None:
        self._database.shrink()

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class NoStoreError(InputError):
    """Nothing has been stored at that place."""


def opened(place: "Location | Store", *, create: bool = True) -> AbstractContextManager[Store]:
    """A store that is open already is lent as it is, and stays open."""
    return nullcontext(place) if isinstance(place, Store) else Store(place, create=create)


def _sqlite_in(location: str, create: bool) -> Sqlite:
    folder = Path(location).expanduser().resolve()
    if create:
        _make_folder(folder)
    elif not (folder / _FILE_NAME).exists():
        raise NoStoreError(f"There are no runs in {folder} yet. `gradewell run` makes one.")
    dialect = Sqlite(folder / _FILE_NAME)
    if create and dialect.is_read_only:
        raise InputError(
            f"The store in {folder} is read-only. Make the folder and its files writable, "
            "or name another store in GRADEWELL_STORE."
        )
    return dialect


def _make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")  # it holds the user's data
    except OSError as error:
        raise InputError(
            f"The store cannot be made in {folder}: {error.strerror}. "
            "Name another folder in GRADEWELL_STORE."
        ) from error
