"""gradewell evaluators"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradewell.cli.console import JsonOption, command, console, print_json

if TYPE_CHECKING:
    from gradewell.evaluators.catalog import Listing


@command("gradewell evaluators", "gradewell evaluators groundedness")
def evaluators(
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


def _needs(listing: "Listing") -> str:
    return ", ".join([*listing.inputs, *(["a judge"] if listing.takes_judge else [])])


def _describe(listing: "Listing") -> None:
    facts: dict[str, Any] = {
        "class": f"gradewell.{listing.class_name}",
        "needs": _needs(listing),
        "also reads": ", ".join(listing.optional_inputs),
        "conversations": "yes" if listing.takes_conversation else "no",
        "options": ", ".join(k if v is None else f"{k}={v}" for k, v in listing.options.items()),
    }
    print(f"{listing.name}: {listing.description}\n")
    for label, fact in facts.items():
        if fact:
            print(f"  {label:<15}{fact}")
    if listing.rubric:
        print(f"\n{listing.rubric}")
