"""Carrying a job out from the command line, and saying how it went."""

import contextlib
import sys
from typing import TYPE_CHECKING

from gradewell.cli.console import Exit, console, print_json, printable, tell
from gradewell.core.errors import RunStoppedError

if TYPE_CHECKING:
    from gradewell.engine.job import Job
    from gradewell.reports.report import Report


def carry_out(job: "Job", store: str | None, outputs: list[str], as_json: bool) -> Exit:
    from gradewell.api.running import run_job
    from gradewell.engine.runner import Runner
    from gradewell.reports.exports import export, export_path

    paths = [export_path(output, job.data) for output in outputs]
    runner = Runner()
    in_store = f" --store {store}" if store else ""
    with contextlib.ExitStack() as stack:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no result
                report = stack.enter_context(run_job(job, store, runner, progress=True))
        except (KeyboardInterrupt, RunStoppedError) as error:
            if not (run_id := runner.progress.run_id):
                raise
            tell(f"Error: {error}" if str(error) else "Interrupted.", "red")
            tell(f"What was stored is kept. Go on with: gradewell resume {run_id}{in_store}")
            if as_json:
                status = "failed" if isinstance(error, RunStoppedError) else "interrupted"
                print_json({"run_id": run_id, "status": status, "metrics": {}, "summary": {}})
            return Exit.INCOMPLETE
        present(report, as_json)
        for path in paths:
            export(report, path)
            tell(f"Wrote {path}")
        if not as_json:
            tell("\n" + "\n".join(f"{advice}{in_store}" for advice in _next_steps(report)))
        is_whole = not any(step.scored_nothing for step in report.summary.steps)
        return Exit.DONE if is_whole and report.run.status == "completed" else Exit.INCOMPLETE


def _next_steps(report: "Report") -> list[str]:
    run = report.run
    if run.status == "paused":
        flag = "--max-cost AMOUNT" if "max_cost" in (run.stop_reason or "") else "--token-budget N"
        return [f"Go on under a higher cap: gradewell resume {run.id} {flag}"]
    steps = [f"See the worst rows: gradewell show {run.id}"]
    if any(step.errors for step in report.summary.steps):
        steps.append(f"Retry the errors: gradewell resume {run.id} --retry-errors")
    return steps


def present(report: "Report", as_json: bool) -> None:
    """The summary on standard output, and its warnings on standard error."""
    from gradewell.cli.views import print_summary

    if as_json:
        run = report.run
        numbers = {"metrics": report.metrics(), "summary": report.estimates()}
        print_json({"run_id": run.id, "status": run.status, **numbers})
    else:
        print_summary(console(), report)
    for warning in report.warnings():
        tell(f"Warning: {warning}", "yellow")


def forecast(job: "Job", store: str | None, as_json: bool) -> Exit:
    from gradewell.api.running import forecast_of
    from gradewell.cli.views import print_usage
    from gradewell.data.conversation import text_of
    from gradewell.reports.wording import counted

    expected = forecast_of(job, store)
    if as_json:
        print_json(expected)
        return Exit.DONE
    out = console()
    calls = counted(sum(step.usage.calls for step in expected.steps), "model call")
    out.print(f"Dry run: {counted(expected.rows, 'row')} would take {calls}.", style="bold")
    usages = {step.name: step.usage for step in expected.steps}
    print_usage(out, usages, "~tokens in", "~tokens out", "~cost")
    if uncalled := [step.name for step in expected.steps if step.runs_user_code]:
        out.print(f"\nYour own code was not called, and is not counted: {', '.join(uncalled)}.")
    if expected.example:
        out.print(f"\nThe first request of {expected.example_step}", style="bold")
        for message in expected.example:
            out.print(f"\n{message['role']}:", style="dim")
            out.print(printable(text_of(message["content"])), soft_wrap=True)
    return Exit.DONE
