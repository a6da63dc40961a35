"""gradewell datasets, and what `gradewell evaluators` shares with it."""

import datetime
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from gradewell._cli.console import (
    Command,
    FilterOption,
    JsonOption,
    StoreOption,
    StrictCommand,
    command,
    console,
    examples,
    print_json,
)
from gradewell._core.errors import InputError, NoRowsError
from gradewell._core.values import as_text, one_line, printable

if TYPE_CHECKING:
    from gradewell._store.library import Kind, Version

NameArgument = Annotated[str, typer.Argument(metavar="NAME")]
VersionArgument = Annotated[str, typer.Argument(metavar="NAME@VERSION")]
NoteOption = Annotated[str | None, typer.Option(metavar="TEXT", help="What changed, and why.")]


class _FirstByDefault(TyperGroup):
    """Arguments that name no subcommand are those of the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, *ctx.help_option_names):
            args = [next(iter(self.commands)), *args]
        return super().parse_args(ctx, args)


def group(name: str, purpose: str, commands: dict[str, Command], *usages: str) -> typer.Typer:
    app = typer.Typer(
        name=name,
        cls=_FirstByDefault,
        help=purpose,
        epilog=examples(*usages),
        rich_markup_mode=None,
    )
    for each_name, each in commands.items():
        app.command(each_name, cls=StrictCommand, epilog=each.epilog)(each.function)
    return app


def newest_in(location: str | None, kind: "Kind") -> list["Version"]:
    from gradewell._store import NoStoreError, Store

    with suppress(NoStoreError), Store(location, create=False) as store:
        return store.library.newest(kind)
    return []


def print_versions(versions: list["Version"]) -> None:
    from gradewell._cli.views.run import plain_table

    table = plain_table("version", "added", "holds", "note")
    for version in versions:
        added = f"{datetime.datetime.fromtimestamp(version.created_at):%Y-%m-%d %H:%M}"
        added += f" by {version.created_by}" if version.created_by else ""
        table.add_row(version.reference, added, _holds(version), one_line(version.note or ""))
    console().print(table)


def _holds(version: "Version") -> str:
    content = version.content
    if version.dataset_key is not None:
        return one_line(f"{content['rows']:,} rows: {', '.join(content['columns'])}", 80)
    return "a Prompty rubric" if "prompty" in content else content.get("type") or content["use"]


def say_added(version: "Version", is_new: bool) -> None:
    print(f"Added {version.reference}" if is_new else f"Unchanged: that is {version.reference}")


def restoring(kind: "Kind") -> Command:
    @command(f"gradewell {kind}s restore mine@1")
    def restore(version: VersionArgument, store: StoreOption = None) -> None:
        """Make an earlier version the newest again. No version is lost."""
        from gradewell._store import Store

        with Store(store, create=False) as opened:
            say_added(*opened.library.restore(kind, version))

    return restore


def deleting(kind: "Kind") -> Command:
    @command(f"gradewell {kind}s delete mine@2", f"gradewell {kind}s delete mine")
    def delete(
        reference: Annotated[str, typer.Argument(metavar="NAME[@VERSION]")],
        store: StoreOption = None,
    ) -> None:
        """Delete one version, or all. The runs that used them keep their own copy."""
        from gradewell._api.library import delete_versions
        from gradewell._core.settings import load_settings
        from gradewell._store import Store

        with Store(store, create=False) as opened:
            for version in delete_versions(opened, kind, reference, load_settings()):
                print(f"Deleted {version.reference}")
            opened.shrink()

    return delete


@command("gradewell datasets", "gradewell datasets faq")
def show(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="List its versions.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the datasets, or one's versions."""
    from gradewell._store import Store

    if name:
        with Store(store, create=False) as opened:
            versions = opened.library.versions("dataset", name.partition("@")[0])
    else:
        versions = newest_in(store, "dataset")
    if as_json:
        print_json([version.described for version in versions])
    elif versions:
        print_versions(versions)
    else:
        print("There are no datasets yet. Add one with: gradewell datasets add NAME FILE")


@command(
    "gradewell datasets add faq questions.csv --note 'With the new prices'",
    "gradewell datasets add regressions run:latest --where failed --append",
)
def add(
    name: NameArgument,
    file: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Data files, a pattern, run:ID or traces:SERVICE."),
    ],
    where: FilterOption = None,
    append: Annotated[
        bool, typer.Option("--append", help="Keep its rows, and add those that it lacks.")
    ] = False,
    note: NoteOption = None,
    store: StoreOption = None,
) -> None:
    """Store a file's rows, a run's inputs or traces as the next version of a dataset."""
    from gradewell._api.library import add_dataset, append_dataset
    from gradewell._data.readers.files import source_of
    from gradewell._engine.job import RUN, stored_in
    from gradewell._engine.stored_data import stored_rows
    from gradewell._store import Store

    stored = next(filter(None, map(stored_in, file)), None)
    if stored and len(file) > 1:
        raise InputError(f"Add {stored} alone, and the others with --append.")
    if stored and stored.kind == RUN:
        return _add_from_run(name, stored.name, where or [], append, note, store)
    files = "" if stored else source_of(file[0] if len(file) == 1 else file, Path())
    with Store(store) as opened:
        source = stored_rows(stored, opened)[1] if stored else files
        label = str(stored) if stored else None
        if append:
            return print(append_dataset(opened, name, source, note, where or (), label))
        return say_added(*add_dataset(opened, name, source, note, where or (), label))


def _add_from_run(
    name: str, reference: str, where: list[str], append: bool, note: str | None, store: str | None
) -> None:
    from gradewell._api.library import add_run_rows
    from gradewell._reports.browsing.choosing import rows_where
    from gradewell._reports.run import StoredRun
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        run = StoredRun.find(opened, reference)
        try:
            positions = rows_where(run, where)
        except NoRowsError as error:
            if not append:
                raise
            print(printable(f"{error} Nothing was added."))  # a run with no failure is no fault
        else:
            print(add_run_rows(run, positions, name, " and ".join(where), note=note, append=append))


@command("gradewell datasets diff faq@1 faq@2")
def diff(
    old: VersionArgument,
    new: VersionArgument,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two versions: by their id column if they have one, or else by whole rows."""
    from gradewell._api.library import dataset_diff
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        before, after = (opened.library.find("dataset", each) for each in (old, new))
        found = dataset_diff(opened, before, after)
    if as_json:
        return print_json(found)
    rows = {"added": found.added, "removed": found.removed, "changed": found.changed}
    counts = ", ".join(f"{each.count:,} {what}" for what, each in rows.items())
    print(f"Rows: {counts}, {found.unchanged:,} unchanged.")
    for what, columns in (("added", found.columns_added), ("removed", found.columns_removed)):
        if columns:
            print(printable(f"Columns {what}: {', '.join(columns)}"))
    for what, each in rows.items():
        for row in each.examples:
            print(f"  {what:<8} {one_line(as_text(row), 160)}")
    return None


app = group(
    "datasets",
    "Keep datasets by name, with their versions.",
    {
        "show": show,
        "add": add,
        "diff": diff,
        "restore": restoring("dataset"),
        "delete": deleting("dataset"),
    },
    "gradewell datasets add faq questions.csv",
    "gradewell run dataset:faq -e f1_score",
    "gradewell datasets diff faq@1 faq@2",
)
