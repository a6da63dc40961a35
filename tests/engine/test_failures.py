"""Whatever one row does, it is recorded and the others are scored."""

import asyncio
import sys

import pytest

from gradewell import F1ScoreEvaluator, InputError, RowError, RunStoppedError, evaluate
from gradewell._core.spec import TARGET
from gradewell._store import Store

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

ROWS = [{"n": n, "ground_truth": "yes"} for n in range(3)]


class UnprintableError(Exception):
    def __str__(self):
        raise TypeError


def stored(step):
    with Store() as store:
        run = store.runs.find("latest")
        return run, [row.outcomes[0].get(step) for row in store.results.rows(run)]


def only_failure(step):
    run, (first, second, third) = stored(step)
    assert (run.status, first.first_failure, third.first_failure) == ("completed", None, None)
    return str(second.first_failure)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (SystemExit(3), "SystemExit: 3"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (BaseException("odd"), "BaseException: odd"),
        (asyncio.CancelledError(), "CancelledError"),
        (StopIteration(), "StopIteration"),
        (TimeoutError("its own"), "exception: TimeoutError: its own"),
        (UnprintableError(), "UnprintableError"),
        (ValueError("cut \ud83d"), "cut \ufffd"),
        (RowError("my kind", "my message"), "my kind: my message"),
        (RowError("input", KeyError("n"), raw={"a": 1}), "input: 'n'"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_raised_costs_one_row(error, message, is_async):
    def check(n):
        if n == 1:
            raise error
        return n

    async def check_async(n):
        return check(n)

    evaluate(data=ROWS, evaluators={"check": check_async if is_async else check}, timeout=20)
    assert message in only_failure("check")


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def exit_in_a_task():
    async def leave():
        sys.exit(1)

    await asyncio.create_task(leave())


async def stream():
    return (str(1 / n) for n in [1, 0])


@pytest.mark.parametrize(
    ("misbehave", "message"),
    [
        (cancel_itself, "CancelledError"),
        (exit_in_a_task, "SystemExit"),
        (stream, "ZeroDivisionError"),
    ],
)
def test_a_failed_target_is_recorded_for_its_evaluators_too(misbehave, message):
    async def app(n):
        return await misbehave() if n == 1 else {"response": "yes"}

    evaluate(data=ROWS, target=app, evaluators={"f1": F1ScoreEvaluator()}, timeout=20)
    assert message in only_failure(TARGET)
    assert only_failure("f1").startswith("target: ")


def test_a_row_is_never_silently_missing():
    class Vanishing(F1ScoreEvaluator):
        async def score(self, inputs):
            raise asyncio.CancelledError

    with pytest.raises(RunStoppedError, match="CancelledError"):
        evaluate(data=[{"response": "a", "ground_truth": "a"}], evaluators={"f1": Vanishing()})
    assert stored("f1")[0].status == "failed"


def test_a_target_that_never_gives_a_needed_output_is_stopped_early():
    calls = []

    def app(n):
        calls.append(n)
        return {"respnse": "yes"}

    rows = [{"n": n, "ground_truth": "yes"} for n in range(300)]
    with pytest.raises(InputError, match=r"\$\{target\.respnse\}"):
        evaluate(data=rows, target=app, evaluators={"f1": F1ScoreEvaluator()})
    run, answers = stored(TARGET)
    assert run.status == "failed"
    assert sum(answer is not None for answer in answers) == len(calls) == 5


def test_one_odd_output_does_not_stop_the_run():
    def app(n):
        return {"note": "busy"} if n == 1 else {"response": "yes"}

    evaluate(data=ROWS, target=app, evaluators={"f1": F1ScoreEvaluator()})
    assert (
        only_failure("f1")
        == 'missing_output: the target returned no "response", only {"note": "busy"}'
    )
