"""Carrying a job out from the command line, and saying how it went."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gradewell.cli.console import Exit, console, print_json, printable, tell
from gradewell.core.errors import RunStoppedError

if TYPE_CHECKING:
    from gradewell.engine.job import Job
    from gradewell.engine.plan import Plan
    from gradewell.engine.rehearsal import Forecast
    from gradewell.reports.report import Report


def carry_out(jobs: list["Job"], store: str | None, outputs: list[str], as_json: bool) -> Exit:
    from gradewell.api.running import planned
    from gradewell.reports.exports import export_paths

    paths = export_paths(outputs, jobs[0].data, len(jobs))
    endings = []
    with contextlib.ExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr):  # a resumed run imports the user's code here
            plans = stack.enter_context(planned(jobs, store))
        for plan, files in zip(plans, paths, strict=True):
            endings.append(_carry_out_one(plan, store, files, as_json))
            if endings[-1].numbers["status"] == "interrupted":
                break
    if as_json:
        numbers = [ending.numbers for ending in endings]
        print_json(numbers if len(jobs) > 1 else numbers[0])
    return max(ending.code for ending in endings)


class _Ending(NamedTuple):
    code: Exit
    numbers: dict[str, object]


def _carry_out_one(plan: "Plan", store: str | None, files: list[Path], as_json: bool) -> _Ending:
    from gradewell.api.running import run_plan
    from gradewell.engine.runner import Runner
    from gradewell.reports.exports import export

    runner = Runner()
    in_store = f" --store {store}" if store else ""
    with contextlib.ExitStack() as stack:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no result
                report = stack.enter_context(run_plan(plan, store, runner, progress=True))
        except (KeyboardInterrupt, RunStoppedError) as error:
            if not (run_id := runner.progress.run_id):
                raise
            tell(f"Error: {error}" if str(error) else "Interrupted.", "red")
            tell(f"What was stored is kept. Go on with: gradewell resume {run_id}{in_store}")
            status = "failed" if isinstance(error, RunStoppedError) else "interrupted"
            numbers = {"run_id": run_id, "status": status, "metrics": {}, "summary": {}}
            return _Ending(Exit.INCOMPLETE, dict(numbers))
        present(report, as_json)
        for file in files:
            export(report, file)
            tell(f"Wrote {file}")
        if not as_json:
            tell("\n" + "".join(f"{advice}{in_store}\n" for advice in _next_steps(report)))
        is_whole = not any(step.scored_nothing for step in report.summary.steps)
        code = Exit.DONE if is_whole and report.run.status == "completed" else Exit.INCOMPLETE
        return _Ending(code, numbers_of(report))


def _next_steps(report: "Report") -> list[str]:
    run = report.run
    if run.status == "paused":
        flag = "--max-cost AMOUNT" if "max_cost" in (run.stop_reason or "") else "--token-budget N"
        return [f"Go on under a higher cap: gradewell resume {run.id} {flag}"]
    steps = [f"See the worst rows: gradewell show {run.id}"]
    if any(step.errors for step in report.summary.steps):
        steps.append(f"Retry the errors: gradewell resume {run.id} --retry-errors")
    return steps


def numbers_of(report: "Report") -> dict[str, object]:
    """What --json prints."""
    numbers = {"metrics": report.metrics(), "summary": report.estimates()}
    return {"run_id": report.run.id, "status": report.run.status, **numbers}


def present(report: "Report", warnings_only: bool) -> None:
    """The summary on standard output, and its warnings on standard error."""
    from gradewell.cli.views import print_summary

    if not warnings_only:
        print_summary(console(), report)
    for warning in report.warnings():
        tell(f"Warning: {warning}", "yellow")


def forecast(jobs: list["Job"], store: str | None, as_json: bool) -> Exit:
    from gradewell.api.running import forecast_of, planned

    with planned(jobs, store) as plans:
        forecasts = [forecast_of(plan, store) for plan in plans]
    if as_json:
        print_json(forecasts if len(jobs) > 1 else forecasts[0])
        return Exit.DONE
    for job, expected in zip(jobs, forecasts, strict=True):
        _print_forecast(expected, job.name)
    return Exit.DONE


def _print_forecast(expected: "Forecast", name: str | None) -> None:
    from gradewell.cli.views import print_usage
    from gradewell.data.conversation import text_of
    from gradewell.reports.wording import counted

    out = console()
    calls = counted(sum(step.usage.calls for step in expected.steps), "model call")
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
