"""Carrying jobs out from the command line, and saying how they went."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gradewell._cli.console import console, print_json, tell
from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import RunStoppedError

if TYPE_CHECKING:
    from gradewell._engine.job import Job
    from gradewell._engine.plan import Plan
    from gradewell._reports.gates.conditions import Gating
    from gradewell._reports.run import StoredRun


class Presentation(NamedTuple):
    store: str | None
    as_json: bool
    by: Sequence[str] = ()  # the columns to slice the summary by

    def hint(self, advice: str) -> str:
        if not self.store:
            return advice
        return f"{advice} --store {'URL' if '://' in self.store else self.store}"  # no password


class Ending(NamedTuple):
    code: Exit
    numbers: dict[str, object]  # what --json prints


class Stop(NamedTuple):
    """A run that began, and failed or was interrupted."""

    run_id: str
    status: str


def carry_out(jobs: list["Job"], outputs: list[str], how: Presentation) -> Exit:
    from gradewell._api.running import data_file, planned
    from gradewell._reports.render.exports import export_paths

    paths = export_paths(outputs, data_file(jobs[0], how.store), len(jobs))
    endings = []
    with contextlib.ExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr):  # a resumed run imports the user's code here
            plans = stack.enter_context(planned(jobs, how.store))
        if how.by:
            from gradewell._reports.browsing.slices import check_slices  # NumPy is slow to import

            check_slices(how.by, plans[0].dataset)
        for plan, files in zip(plans, paths, strict=True):
            endings.append(_carry_out_one(plan, files, how))
            if endings[-1].numbers["status"] == "interrupted":
                break
    ids = [str(each.numbers["run_id"]) for each in endings if each.code != Exit.INCOMPLETE]
    if how.as_json:
        numbers = [ending.numbers for ending in endings]
        print_json(numbers if len(jobs) > 1 else numbers[0])
    elif len(ids) > 1 and jobs[0].evaluators:
        tell(how.hint(f"See which is better: gradewell compare {' '.join(ids)}"))
    return max(ending.code for ending in endings)


def attempt(
    plan: "Plan", store: str | None, stack: contextlib.ExitStack, files: Sequence[Path] = ()
) -> "StoredRun | Stop":
    """Run a plan, and say why if it stops. The report is open for as long as the stack is."""
    from gradewell._api.running import run_plan
    from gradewell._engine.runner import Runner

    runner = Runner()
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is no result
            return stack.enter_context(run_plan(plan, store, runner, progress=True, files=files))
    except (KeyboardInterrupt, RunStoppedError) as error:
        if not (run_id := runner.progress.run_id):
            raise
        tell(f"Error: {error}" if str(error) else "Interrupted.", "red")
        return Stop(run_id, "failed" if isinstance(error, RunStoppedError) else "interrupted")


def _carry_out_one(plan: "Plan", files: list[Path], how: Presentation) -> Ending:
    from gradewell._api.gating import keep_verdict, stored_gating

    with contextlib.ExitStack() as stack:
        scored = attempt(plan, how.store, stack, files)
        if isinstance(scored, Stop):
            tell(how.hint(f"What was stored is kept. Go on with: gradewell resume {scored.run_id}"))
            return Ending(Exit.INCOMPLETE, {**scored._asdict(), "metrics": {}, "summary": {}})
        keep_verdict(scored, gating := stored_gating(scored))
        ending = conclude(scored, gating, plan.spec.baseline, files, how)
        if not how.as_json:
            tell("\n" + "".join(f"{how.hint(advice)}\n" for advice in _next_steps(scored)))
        return ending


def conclude(
    scored: "StoredRun",
    gating: "Gating",
    baseline: str | None,
    files: list[Path],
    how: Presentation,
) -> Ending:
    """Show a run and its gates, and write its files."""
    from gradewell._cli.views.run import print_gates

    numbers = present(scored, how)
    if gating.results:
        numbers["gates"] = gating.results
        if not how.as_json:
            print_gates(console(), gating)
    for warning in gating.comparison.warnings if gating.comparison else ():
        tell(f"Warning: {warning}", "yellow")
    write_files(scored, gating, baseline, files, how)
    if not scored.is_whole:
        return Ending(Exit.INCOMPLETE, numbers)
    return Ending(Exit.DONE if gating.passed else Exit.GATE_FAILED, numbers)


def write_files(
    scored: "StoredRun",
    gating: "Gating",
    baseline: str | None,
    files: list[Path],
    how: Presentation,
) -> None:
    from gradewell._reports.render.exports import export

    for file in files:
        is_baseline = baseline and file.resolve() == Path(baseline).resolve()
        if is_baseline and (scored.spec.early_stop or not (gating.passed and scored.is_whole)):
            tell(  # or the next run would pass against the worse one
                how.hint(
                    f"{file} is the baseline, so only a whole run that passed replaces it. "
                    f"To accept this run: gradewell export {scored.record.id} {file}"
                ),
                "yellow",
            )
            continue
        export(scored, file, gating)
        tell(f"Wrote {file}")


def present(scored: "StoredRun", how: Presentation) -> dict[str, object]:
    """The summary on standard output and its warnings on standard error. Returns it as JSON."""
    from gradewell._cli.views.run import print_slices, print_summary

    numbers: dict[str, object] = {
        "run_id": scored.record.id,
        "status": scored.record.status,
        "metrics": scored.metrics(),
        "summary": dict(scored.estimates),
    }
    if scored.spec.early_stop:
        numbers["early_stop"] = scored.spec.early_stop
    if confusions := scored.summary.confusions:
        numbers["confusion"] = confusions
    if scored.failure_split:
        numbers["failure_split"] = scored.failure_split.counts
    if not how.as_json:
        print_summary(console(), scored)
    by_column = {}
    for column in how.by:
        from gradewell._reports.browsing.slices import slices_of  # NumPy is slow to import

        slices = slices_of(scored, column)
        by_column[column] = {
            name: {measure.key: estimate for measure, estimate in each.measured}
            for name, each in slices.items()
        }
        if not how.as_json:
            print_slices(console(), column, slices)
    if by_column:
        numbers |= {"slices": by_column[how.by[0]], "slices_by": by_column}
    for warning in scored.warnings():
        tell(f"Warning: {warning}", "yellow")
    return numbers


def _next_steps(scored: "StoredRun") -> list[str]:
    run = scored.record
    if run.status == "paused":
        flag = "--max-cost AMOUNT" if run.spec.limits.max_cost else "--token-budget N"
        return [f"Go on under a higher cap: gradewell resume {run.id} {flag}"]
    steps = [f"See the worst rows: gradewell show {run.id}"]
    if run.spec.early_stop:
        return [*steps, f"Score the rest: gradewell resume {run.id}"]
    if not run.spec.evaluators:
        steps = [f"Score these outputs: gradewell run run:{run.id} -e EVALUATOR"]
    if scored.summary.can_be_mended(run.spec):
        steps.append(f"Retry the errors: gradewell resume {run.id} --retry-errors")
    return steps
