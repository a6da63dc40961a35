"""A dry run on the terminal."""

from typing import TYPE_CHECKING

from gradewell._cli.console import console, print_json
from gradewell._cli.exit_codes import Exit
from gradewell._core.values import printable

if TYPE_CHECKING:
    from gradewell._engine.dry_run import Forecast
    from gradewell._engine.job import Job


def forecast(jobs: list["Job"], store: str | None, as_json: bool) -> Exit:
    from gradewell._api.running import forecast_of, planned

    with planned(jobs, store) as plans:
        forecasts = [forecast_of(plan, store) for plan in plans]
    if as_json:
        print_json(forecasts if len(jobs) > 1 else forecasts[0])
        return Exit.DONE
    for job, expected in zip(jobs, forecasts, strict=True):
        _print_forecast(expected, job.name)
    return Exit.DONE


def _print_forecast(expected: "Forecast", name: str | None) -> None:
    from gradewell._cli.views.run import print_usage
    from gradewell._data.conversation import text_of
    from gradewell._reports.wording import counted

    out = console()
    calls = counted(sum(step.usage.calls for step in expected.steps), "model call")
    if expected.is_at_most:
        calls = f"{calls} if the simulated user always went on to its last turn"
    title = f"Dry run of {printable(name)}" if name else "Dry run"
    out.print(f"{title}: {counted(expected.rows, 'row')} would take {calls}.", style="bold")
    usages = {step.name: step.usage for step in expected.steps}
    print_usage(out, usages, "~tokens in", "~tokens out", "~cost")
    if uncalled := [step.name for step in expected.steps if step.runs_user_code]:
        out.print(f"\nYour own code was not called, and is not counted: {', '.join(uncalled)}.")
    if expected.example:
        out.print(f"\nThe first request of {expected.example_step}", style="bold")
        for message in expected.example:
            out.print(f"\n{message['role']}:", style="dim")
            out.print(printable(text_of(message["content"])), soft_wrap=True)
