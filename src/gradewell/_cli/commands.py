"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import typer

from gradewell import __version__
from gradewell._cli import (
    attack,
    audit,
    calibrate,
    evaluators,
    explain,
    generate,
    keys,
    library,
    remote,
    run,
    runs,
    serve,
    traces,
    verdicts,
)
from gradewell._cli.console import Command, StrictCommand, examples

app = typer.Typer(
    name="gradewell",
    help="Evaluate generative AI applications, with any model and no cloud account.",
    epilog=examples(
        "gradewell run answers.csv -e f1_score -e rouge",
        "gradewell show latest",
        "gradewell run --help",
    ),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # it would print local variables, and so keys
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gradewell {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True),
) -> None:
    pass


_COMMANDS: list[Command] = [
    run.run,
    run.resume,
    runs.runs,
    runs.show,
    runs.export,
    verdicts.compare,
    explain.explain,
    audit.audit,
    calibrate.calibrate,
    verdicts.check,
    serve.serve,
    serve.worker,
    remote.push,
    remote.pull,
    runs.delete,
    runs.cache,
    generate.generate,
    attack.attack,
]
for _command in _COMMANDS:
    app.command(_command.name, cls=StrictCommand, epilog=_command.epilog)(_command.function)
app.add_typer(evaluators.app)
app.add_typer(library.app)
app.add_typer(keys.app)
app.add_typer(traces.app)
