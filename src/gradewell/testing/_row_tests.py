"""Each row of one run as a test case of pytest's."""

import json
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from gradewell._api.evaluate import evaluate, preview
from gradewell._api.result import RunFinder
from gradewell._core.errors import GradewellWarning, InputError
from gradewell._core.spec import DataSpec, RunSpec
from gradewell._core.values import one_line
from gradewell._data.paths import look_up
from gradewell._data.where import group_name
from gradewell._engine.job import TRACES
from gradewell._engine.traces import Selection
from gradewell._reports.result_file import passes_all
from gradewell._reports.rows.excerpts import Excerpts
from gradewell._reports.rows.view import NOT_RUN, RowView
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted

Test = Callable[..., None]
Failures = dict[str, str]  # why each case that fails does, by the case

_GATES = "gates"
_UNREADABLE = "unreadable rows"
_EVERY_CASE = "*"
_LONGEST_NAME = 80
_LONGEST_WAIT = 14 * 86_400  # seconds, for the run that another worker of xdist's is making
_NOTHING_CHECKED = (
    "Nothing was checked: each metric skipped the row, or has no pass line. "
    "Give an evaluator a threshold, or leave the row out with `where`."
)


def row_tests(**arguments: Any) -> Test:
    """A test for pytest, with a case for each row: `test_bot = row_tests(config="eval.yaml")`.

    It takes the arguments of evaluate(). Collecting it reads only the data. The first case to run
    makes the whole run, which the others share, also across the workers of pytest-xdist.

    A row passes if something was checked, and nothing failed or had an error in any repeat. The
    run's gates, if it has any, are one more case.
    """
    import pytest

    if isinstance(arguments.get("data"), Iterator):  # it is read twice
        arguments["data"] = list(arguments["data"])
    if arguments.get("config"):  # a fixture may change the working folder
        arguments["config"] = Path(arguments["config"]).absolute()
    arguments["stop_early"] = False  # each row is a test, whatever an eval.yaml says
    job, dataset = preview(arguments)
    if job.stored and job.stored.kind == TRACES:  # more will have come when the cases run
        dataset.close()
        arguments["data"] = str(Selection.parse(job.stored.name).pinned().reference)
        job, dataset = preview(arguments)
    with dataset:
        data = DataSpec(dataset.label, dataset.version, dataset.row_count, dataset.columns)
        excerpts = Excerpts(RunSpec(data, [], mappings=job.mappings))
        names = {}
        for position, row in enumerate(dataset.rows()):
            name = group_name(look_up(row, "id")) or excerpts.asked(row, {}).text
            names[str(position)] = one_line(name, _LONGEST_NAME) or f"row {position + 1}"
        names |= {_UNREADABLE: _UNREADABLE} if dataset.bad_rows else {}
    names |= {_GATES: _GATES} if job.gates or job.baseline else {}
    by_session: dict[Path, Failures] = {}

    def test(case: str, request: Any, tmp_path_factory: Any) -> None:
        folder = tmp_path_factory.getbasetemp()
        if hasattr(request.config, "workerinput"):  # xdist's workers each have a folder in it
            folder = folder.parent
        if folder not in by_session:
            owner = f"{request.node.parent.nodeid}::{request.node.originalname}"
            by_session[folder] = _once(folder, owner, lambda: _failures(arguments, data.version))
        failures = by_session[folder]
        if why := failures.get(_EVERY_CASE) or failures.get(case):
            pytest.fail(why, pytrace=False)

    return cast(Test, pytest.mark.parametrize("case", list(names), ids=list(names.values()))(test))


def _once(folder: Path, owner: str, run: Callable[[], Failures]) -> Failures:
    """The first process to ask makes the run. SQLite's lock holds the others until it has ended."""
    with closing(sqlite3.connect(folder / "gradewell-row-tests.db", _LONGEST_WAIT)) as shared:
        shared.execute("BEGIN EXCLUSIVE")
        shared.execute("CREATE TABLE IF NOT EXISTS runs (owner TEXT, failures TEXT)")
        if found := shared.execute("SELECT failures FROM runs WHERE owner = ?", [owner]).fetchone():
            return dict(json.loads(found[0]))
        try:
            failures = run()
        except BaseException as error:  # a time limit too, or each case would start a run anew
            failures = {_EVERY_CASE: f"The run did not finish. {type(error).__name__}: {error}"}
            raise
        finally:
            shared.execute("INSERT INTO runs VALUES (?, ?)", [owner, json.dumps(failures)])
            shared.commit()
        return failures


def _failures(arguments: dict[str, Any], version: str) -> Failures:
    """With several targets, a case must pass in the run of each."""
    # Where warnings are errors, one row's error would otherwise fail every case.
    with warnings.catch_warnings(action="default", category=GradewellWarning):
        returned = evaluate(**arguments)
    found: dict[str, list[str]] = {}
    with RunFinder(arguments.get("store")) as finder:
        for result in returned if isinstance(returned, list) else [returned]:
            run = finder.find(result.run_id)
            if run.spec.data.version != version:
                raise InputError("The data has changed since pytest collected its rows. Run again.")
            cases = {str(view.position): _fault_in(view, run) for view in run.views()}
            cases[_GATES] = "\n\n".join(str(gate) for gate in result.gates if not gate.passed)
            cases[_UNREADABLE] = f"{counted(run.spec.data.bad_rows, 'row')} could not be read."
            for case, why in cases.items():
                found.setdefault(case, []).extend(filter(None, [why]))
    return {case: "\n\n".join(texts) for case, texts in found.items() if texts}


def _fault_in(row: RowView, run: ScoredRun) -> str:
    """The first repeat that does not pass, with its scores and reasons. Empty if all pass."""
    for view in row.repeats:
        if not (why := _why_not(view, run)):
            continue
        repeat = f", repeat {view.repeat + 1}" if run.spec.repeats > 1 else ""
        lines = [f"Row {view.position + 1} of {run.label}{repeat}: {why}"]
        texts = (each for each in (view.asked, view.response) if each.text)
        lines += [f"  {label}: {one_line(text, 1000)}" for label, text in texts]
        for each in view.scores:
            state = f" ({each.state})" if each.state in ("pass", "fail") else ""
            lines.append(f"  {each.measure.name}: {each.shown}{state} {each.reason}".rstrip())
        return "\n".join(lines)
    return ""


def _why_not(view: RowView, run: ScoredRun) -> str:
    if view.failures:
        return " ".join(f"{k or 'The target'} had an error: {v}" for k, v in view.failures.items())
    if any(step.outcome is None for step in view.steps):
        return f"{NOT_RUN}, since it is {run.status}."
    verdicts = list(_verdicts(view, run))
    if failed := [name for name, has_passed in verdicts if not has_passed]:
        return f"{', '.join(dict.fromkeys(failed))} failed."
    return "" if verdicts else _NOTHING_CHECKED


def _verdicts(view: RowView, run: ScoredRun) -> Iterator[tuple[str, bool]]:
    """Each thing that was checked on one repeat of a row, and whether it holds."""
    for measure in (each for each in run.measures if not each.metric.is_part):
        score = view.score(measure).score
        if (value := score.deciding_value) is None:
            continue
        if measure.kind == "defect_rate":
            yield measure.name, not measure.metric.is_defect(value)
        elif score.passed is not None:
            yield measure.name, score.passed
        elif measure.kind == "mean" and measure.is_rate and measure.wants_more is not None:
            yield measure.name, value == measure.wants_more
    for step in view.steps:  # one that declares no metric may give its verdict in words
        outcome = None if step.spec.metrics else step.outcome
        if outcome and (passed := passes_all(set(), outcome)) is not None:
            yield step.spec.name, passed
