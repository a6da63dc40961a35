"""gradewell evaluators"""

import inspect
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradewell._cli.console import JsonOption, StoreOption, command, console, print_json
from gradewell._cli.library import (
    NameArgument,
    NoteOption,
    VersionArgument,
    deleting,
    group,
    newest_in,
    print_versions,
    restoring,
    say_added,
)
from gradewell._core.errors import InputError
from gradewell._core.values import printable

if TYPE_CHECKING:
    from gradewell._evaluators.listing import Listing


@command("gradewell evaluators", "gradewell evaluators groundedness")
def show(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="One evaluator, with its rubric.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the built-in evaluators and the library's, or describe one."""
    from gradewell._cli.views.run import plain_table
    from gradewell._evaluators.listing import listing_of, listings

    stored = newest_in(store, "evaluator")
    if name and name.partition("@")[0] in [version.name for version in stored]:
        _show_stored(name, store, as_json)
        return
    shown = [listing_of(name)] if name else listings()
    if as_json:
        print_json(shown[0] if name else [*shown, *(each.described for each in stored)])
    elif name:
        _describe(shown[0])
    else:
        table = plain_table("name", "needs", "measures")
        table.columns[0].no_wrap = True
        for listing in shown:
            table.add_row(listing.name, _needs(listing), listing.description)
        console().print(table)
        if stored:
            print("\nIn the library")
            print_versions(stored)


@command("gradewell evaluators copy relevance", "gradewell evaluators copy fluency style.prompty")
def copy(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An evaluator with a rubric.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="[default: NAME.prompty]")
    ] = None,
) -> None:
    """Copy a built-in rubric to a file, for you to edit."""
    from gradewell._evaluators.catalog import evaluator_class
    from gradewell._evaluators.listing import listing_of, listings

    listing = listing_of(name)
    if listing.rubric is None:
        others = ", ".join(each.name for each in listings() if each.rubric)
        raise InputError(f"{name} has no rubric. These have one: {others}.")
    if file is None or file.is_dir():
        file = (file or Path()) / f"{name}.prompty"
    if file.suffix != ".prompty":
        raise InputError(f"The file's name must end in .prompty, as in {file.stem}.prompty.")
    _write_new(file, listing.rubric)
    print(f"Copied the {name} rubric to {file}. Edit it, then use it:\n")
    if not listing.rubric_stands_alone:
        print(f"  {name}: {{rubric: {file.as_posix()!r}}}  # under evaluators, in eval.yaml")
    else:
        print(f"  gradewell run DATA -e {shlex.quote(file.as_posix())}")
    is_first = next(iter(inspect.signature(evaluator_class(name)).parameters)) == "model_config"
    judge = "model_config" if is_first else "model_config=model_config"
    print(f"  gradewell.{listing.class_name}({judge}, rubric={file.as_posix()!r})")


def _write_new(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        cause = "exists already" if file.exists() else f"cannot be written: {error.strerror}"
        raise InputError(f"{file} {cause}. Name another file.") from None


def _needs(listing: "Listing") -> str:
    judge = f"a judge or {listing.without_judge}" if listing.without_judge else "a judge"
    judge = "a judge if a row asks for one" if listing.may_lack_judge else judge
    return ", ".join([*listing.inputs, *([judge] if listing.takes_judge else [])])


def _scale(name: str, low: float | None, high: float | None) -> str:
    return name if low is None or high is None else f"{name} {low} to {high}"


def _describe(listing: "Listing") -> None:
    facts: dict[str, Any] = {
        "class": f"{listing.module}.{listing.class_name}",
        "package": listing.package,
        "needs": _needs(listing),
        "also reads": ", ".join(listing.optional_inputs),
        "scale": ", ".join(_scale(name, *ends) for name, ends in listing.scales.items()),
        "conversations": "yes" if listing.takes_conversation else "no",
        "local model": listing.caveat,
        "options": ", ".join(k if v is None else f"{k}={v}" for k, v in listing.options.items()),
    }
    print(f"{listing.name}: {listing.description}\n")
    for label, fact in facts.items():
        if fact:
            print(f"  {label:<15}{fact}")
    if listing.rubric:
        print(f"\n{listing.rubric}")


@command("gradewell evaluators add tone tone.prompty", "gradewell evaluators add exact grader.yaml")
def add(
    name: NameArgument,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A .prompty file, or an entry as YAML or JSON.")
    ],
    note: NoteOption = None,
    store: StoreOption = None,
) -> None:
    """Store a rubric, a grader or a built-in one's options as an evaluator's next version."""
    from gradewell._api.library import add_evaluator, entry_in
    from gradewell._store import Store

    entry, text = entry_in(file)
    with Store(store) as opened:
        say_added(*add_evaluator(opened, name, entry, note, text))


@command("gradewell evaluators diff tone@1 tone@2")
def diff(old: VersionArgument, new: VersionArgument, store: StoreOption = None) -> None:
    """Compare two versions of a library evaluator."""
    from gradewell._api.library import evaluator_diff
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        versions = [opened.library.find("evaluator", each) for each in (old, new)]
    print(printable(evaluator_diff(*versions)) or "They are the same.")


def _show_stored(reference: str, store: str | None, as_json: bool) -> None:
    from gradewell._api.library import evaluator_text
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        version = opened.library.find("evaluator", reference)
        versions = opened.library.versions("evaluator", version.name)
    if as_json:
        print_json([each.described for each in versions])
    else:
        print_versions(versions)
        print(f"\n{version.reference}:\n\n{printable(evaluator_text(version))}")


app = group(
    "evaluators",
    "List and describe evaluators, copy a rubric, and keep your own with their versions.",
    {
        "show": show,
        "copy": copy,
        "add": add,
        "diff": diff,
        "restore": restoring("evaluator"),
        "delete": deleting("evaluator"),
    },
    "gradewell evaluators groundedness",
    "gradewell evaluators copy groundedness strict.prompty",
    "gradewell evaluators add strict strict.prompty",
)
