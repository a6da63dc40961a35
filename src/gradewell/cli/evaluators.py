"""gradewell evaluators"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from gradewell.cli.console import JsonOption, command, console, examples, print_json
from gradewell.core.errors import InputError

if TYPE_CHECKING:
    from gradewell.evaluators.catalog import Listing


class _ShowByDefault(TyperGroup):
    """Arguments that name no subcommand are those of `show`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["show", *args]
        return super().parse_args(ctx, args)


@command("gradewell evaluators", "gradewell evaluators groundedness")
def show(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One evaluator, with its rubric.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the built-in evaluators, or describe one."""
    from gradewell.cli.views import plain_table
    from gradewell.evaluators.catalog import keywords, listing_of

    listings = [listing_of(keyword) for keyword in ([name] if name else keywords())]
    if as_json:
        print_json(listings[0] if name else listings)
    elif name:
        _describe(listings[0])
    else:
        table = plain_table("name", "needs", "measures")
        table.columns[0].no_wrap = True
        for listing in listings:
            table.add_row(listing.name, _needs(listing), listing.description)
        console().print(table)


@command("gradewell evaluators copy relevance", "gradewell evaluators copy fluency style.prompty")
def copy(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An evaluator with a rubric.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="[default: NAME.prompty]")
    ] = None,
) -> None:
    """Copy a built-in rubric to a file, for you to edit."""
    from gradewell.evaluators.catalog import keywords, listing_of

    listing = listing_of(name)
    if listing.rubric is None:
        others = ", ".join(keyword for keyword in keywords() if listing_of(keyword).rubric)
        raise InputError(f"{name} has no rubric. These have one: {others}.")
    if file is None or file.is_dir():
        file = (file or Path()) / f"{name}.prompty"
    if file.suffix != ".prompty":
        raise InputError(f"The file's name must end in .prompty, as in {file.stem}.prompty.")
    _write_new(file, listing.rubric)
    print(f"Copied the {name} rubric to {file}. Edit it, then use it:\n")
    # Only its own evaluator can show a rubric both orders, or tell it which harms to rate.
    if name == "pairwise" or listing.without_judge:
        print(f"  {name}: {{rubric: {file.as_posix()!r}}}  # under evaluators, in eval.yaml")
    else:
        print(f"  gradewell run DATA -e {shlex.quote(file.as_posix())}")
    judge = "model_config=model_config" if listing.without_judge else "model_config"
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
    return ", ".join([*listing.inputs, *([judge] if listing.takes_judge else [])])


def _describe(listing: "Listing") -> None:
    facts: dict[str, Any] = {
        "class": f"gradewell.{listing.class_name}",
        "needs": _needs(listing),
        "also reads": ", ".join(listing.optional_inputs),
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


app = typer.Typer(
    name="evaluators",
    cls=_ShowByDefault,
    help="List the built-in evaluators, describe one, or copy its rubric.",
    epilog=examples(
        "gradewell evaluators",
        "gradewell evaluators groundedness",
        "gradewell evaluators copy groundedness",
    ),
    rich_markup_mode=None,
)
for _command in (show, copy):
    app.command(_command.name, epilog=_command.epilog)(_command.function)
