"""What all commands share: the two streams, messages and exit codes."""

import functools
import json
import warnings
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
import typer
from typer.core import TyperArgument, TyperCommand

from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import GradewellError, GradewellWarning, RunStoppedError, describe_error
from gradewell._core.secrets import hidden
from gradewell._core.values import printable

if TYPE_CHECKING:
    from rich.console import Console

_WIDTH_OF_A_LOG = 120

RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="An id, the start of one, a name, or latest.")
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        metavar="PLACE",
        help="A folder or a PostgreSQL URL. [default: GRADEWELL_STORE or .gradewell]",
    ),
]
OutputOption = Annotated[
    list[str] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .json, .jsonl, .csv, .html, .md or JUnit .xml.",
    ),
]
EvaluatorOption = Annotated[
    list[str] | None,
    typer.Option(
        "--evaluator",
        "-e",
        metavar="[NAME=]USE",
        help="A built-in evaluator, file.py:name, a .prompty file or a flow, with any "
        "options after commas: retrieval_match,k=5. Repeatable.",
    ),
]
JudgeUrlOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The judge's OpenAI-compatible server.")
]
JudgeKeyOption = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="The variable that holds the judge's key.")
]
ModelKeyOption = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="The variable that holds that model's key.")
]
ConcurrencyOption = Annotated[
    int | None, typer.Option(metavar="N", help="The most calls in flight.")
]
TimeoutOption = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="For one call. [default: 300]")
]
MaxCostOption = Annotated[
    float | None,
    typer.Option(metavar="AMOUNT", help="Pause before the run costs more than this."),
]
TokenBudgetOption = Annotated[
    int | None, typer.Option(metavar="N", help="Pause before the run uses more tokens.")
]
ExecutorOption = Annotated[
    str | None, typer.Option(metavar="local|ray", help="Work here, or on a Ray cluster.")
]
ActorsOption = Annotated[
    int | None, typer.Option(metavar="N", help="On Ray. By default, one for each CPU or GPU.")
]
NoCacheOption = Annotated[
    bool, typer.Option("--no-cache", help="Ask the judge even if it was asked the same before.")
]
GateOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONDITION",
        help="Such as 'groundedness>=4', 'f1_score.pass_rate>=90%' or 'errors<=2%'. Repeatable.",
    ),
]
BaselineOption = Annotated[
    str | None,
    typer.Option(metavar="RUN", help="A run or an exported .json that this must not fall below."),
]
ByOption = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Slice the summary by this. Repeatable.")
]
FilterOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILTER",
        help="Only such rows: failed, passed, errors, skipped, failed=METRIC, COLUMN=VALUE or "
        "COLUMN!=VALUE. Repeatable.",
    ),
]
ClusterOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Rows with the same value here are not independent."),
]
IdColumnOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Pair rows by this. [default: id, or else the query]"),
]
StopCostOption = Annotated[
    float | None, typer.Option(metavar="AMOUNT", help="Stop before it costs more than this.")
]
StopTokensOption = Annotated[
    int | None, typer.Option(metavar="N", help="Stop before it uses more tokens.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one, as it would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"{option.opts[0]} is given {count} times, but takes one value.")
        return super().parse_args(ctx, args)

    # Typer would write an argument as {DATA}, and list it with its Python type.
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_spelled(each) for each in self.params if _is_argument(each))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in sorted(self.get_params(ctx), key=_is_argument, reverse=True):
            if (record := each.get_help_record(ctx)) and _is_argument(each):
                sections.setdefault("Arguments", []).append((_spelled(each), record[1]))
            elif record:
                sections.setdefault("Options", []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _is_argument(parameter: Any) -> bool:
    return isinstance(parameter, TyperArgument)


def _spelled(argument: Any) -> str:
    name = argument.metavar + "..." * (argument.nargs != 1)
    return str(name if argument.required else f"[{name}]")


class Command(NamedTuple):
    name: str
    function: Callable[..., None]
    epilog: str


def command(*usages: str) -> Callable[[Callable[..., Exit | None]], Command]:
    """A command with examples, whose errors and warnings become messages and an exit code."""

    def decorate(function: Callable[..., Exit | None]) -> Command:
        @functools.wraps(function)
        def guarded(**options: Any) -> None:
            with warnings.catch_warnings():
                warnings.simplefilter("default", GradewellWarning)
                warnings.showwarning = lambda message, *_, **__: tell(
                    f"Warning: {message}", "yellow"
                )
                raise typer.Exit(_exit_code(functools.partial(function, **options)))

        return Command(function.__name__.replace("_", "-"), guarded, examples(*usages))

    return decorate


def _exit_code(work: Callable[[], Exit | None]) -> Exit:
    try:
        return work() or Exit.DONE
    except GradewellError as error:
        tell(f"Error: {error}", "red")
        return Exit.INCOMPLETE if isinstance(error, RunStoppedError) else Exit.BAD_INPUT
    except KeyboardInterrupt:
        tell("Interrupted.", "yellow")
        return Exit.INCOMPLETE
    except SystemExit as error:  # its code could pass for a success, or for a failed gate
        tell(f"Error: Code that the command ran called sys.exit({error.code!r}).", "red")
        return Exit.INCOMPLETE
    except (EOFError, OSError) as error:  # Typer would exit with 1 for some of these
        tell(f"Error: {describe_error(error)}", "red")
        return Exit.INCOMPLETE


def examples(*usages: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {usage}" for usage in usages)


def console(*, stderr: bool = False) -> "Console":
    """Text is printed as it is: never read as markup."""
    from rich.console import Console

    terminal = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not terminal.is_terminal:
        terminal.width = _WIDTH_OF_A_LOG
    return terminal


def tell(message: str, style: str = "dim") -> None:
    """A remark for the person, on standard error."""
    console(stderr=True).print(printable(hidden(message)), style=style, soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))  # ASCII, so right in any locale
