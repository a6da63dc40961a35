"""gradewell keys"""

import datetime
from contextlib import suppress
from typing import Annotated, Literal

import typer

from gradewell._cli.console import JsonOption, StoreOption, command, console, print_json, tell
from gradewell._cli.library import NameArgument, group


@command("gradewell keys", "gradewell keys list --json")
def list_keys(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the keys by name. A key itself is never shown again."""
    from gradewell._cli.views.run import plain_table
    from gradewell._store import NoStoreError, Store

    keys = []
    with suppress(NoStoreError), Store(store, create=False) as opened:
        keys = opened.keys.all()
    if as_json:
        return print_json([key._asdict() for key in keys])
    if not keys:
        return print("There are no keys yet. Add one with: gradewell keys add NAME --role ROLE")
    table = plain_table("name", "role", "added", "revoked")
    for key in keys:
        table.add_row(key.name, key.role, _moment(key.created_at), _moment(key.revoked_at))
    return console().print(table)


def _moment(seconds: float | None) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else ""


@command("gradewell keys add shop --role sender", "gradewell keys add ana --role editor")
def add(
    name: NameArgument,
    role: Annotated[
        Literal["sender", "viewer", "editor"],
        typer.Option(help="A sender only posts traces, a viewer only reads, an editor does all."),
    ],
    store: StoreOption = None,
) -> None:
    """Print a new key, and store its hash."""
    from gradewell._store import Store

    with Store(store) as opened:
        is_first = not opened.keys.exist()
        print(opened.keys.add(name, role))
        tell(f"Added the {role} key {name} to {opened.label}. Copy it now: it is not shown again.")
    if is_first:
        tell("From now on, a server on this store asks every caller for a key.", "yellow")


@command("gradewell keys revoke ana")
def revoke(name: NameArgument, store: StoreOption = None) -> None:
    """End a key and its sign-ins, at once."""
    from gradewell._store import Store

    with Store(store, create=False) as opened:
        opened.keys.revoke(name)
        print(f"Revoked {name}")
        if all(key.revoked_at for key in opened.keys.all()):
            tell("That was the last key. The server stays closed to all but GRADEWELL_API_KEY.")


app = group(
    "keys",
    "Give each person or application a key to the server.",
    {"list": list_keys, "add": add, "revoke": revoke},
    "gradewell keys add shop --role sender",
    "gradewell keys revoke shop",
)
