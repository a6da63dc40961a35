import asyncio
import contextvars
import threading

import pytest

from gradewell import aevaluate
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._core.user_code import turns
from gradewell._core.user_code.calling import Parameters, call_user_code


def test_hung_calls_do_not_use_up_the_threads():
    release = threading.Event()

    async def main():
        hung = [call_user_code(release.wait, 0.05) for _ in range(50)]
        errors = await asyncio.gather(*hung, return_exceptions=True)
        return {error.kind for error in errors}, await call_user_code(lambda: "free", 30)

    try:
        assert run_blocking(main()) == ({"timeout"}, "free")
    finally:
        release.set()


def test_every_call_gets_a_thread_when_some_are_idle():
    async def meet(count):
        barrier = threading.Barrier(count, timeout=30)
        return await asyncio.gather(*(call_user_code(barrier.wait, 60) for _ in range(count)))

    for count in (3, 20, 1, 40, 40):
        assert sorted(run_blocking(meet(count))) == list(range(count))


def test_a_coroutine_that_times_out_is_cancelled():
    ended = threading.Event()

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    with pytest.raises(RowError, match="timeout: no result within 1 s"):
        run_blocking(call_user_code(hang, 1))
    assert ended.wait(30)


def test_context_variables_reach_sync_and_async_code():
    variable = contextvars.ContextVar("variable")
    variable.set("seen")

    async def read():
        return variable.get()

    assert [run_blocking(call_user_code(f, 30)) for f in (variable.get, read)] == ["seen"] * 2


def test_a_function_cannot_change_the_row():
    def spoil(items, /, absent):
        items[0].clear()
        return absent

    row = {"items": [{"a": 1}]}
    assert Parameters(spoil).bind(spoil, row)() is None
    assert row == {"items": [{"a": 1}]}


def outcomes(functions, timeout):
    async def main():
        calls = [call_user_code(function, timeout) for function in functions]
        return await asyncio.gather(*calls, return_exceptions=True)

    return [str(each) for each in run_blocking(main())]


class Clock:
    """Moves only while a call blocks, a step for each look at it, so load changes no result."""

    def __init__(self):
        self.now, self._was_read, self.is_in_use = 0, threading.Event(), True

    def monotonic(self):
        self._was_read.set()
        return self.now

    def tick(self):
        self.now += 10
        self._was_read.clear()
        while self.is_in_use and not self._was_read.wait(0.01):
            pass

    def run_until(self, event):
        while not event.is_set():
            self.tick()

    async def block(self):
        """For 100 seconds."""
        for _ in range(10):
            self.tick()
        await asyncio.sleep(0)
        return "done"

    async def block_in_a_task(self):
        return await asyncio.create_task(self.block())


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(turns, "time", made := Clock())
    monkeypatch.setattr(turns, "_LONGEST_PAUSE", 0.002)
    monkeypatch.setattr(turns, "_SECONDS_UNTIL_STUCK", 200)
    yield made
    made.is_in_use = False


@pytest.mark.parametrize("way", ["block", "block_in_a_task"])
def test_the_wait_for_a_turn_on_a_blocked_loop_is_not_timed(clock, way):
    assert outcomes([getattr(clock, way)] * 15, timeout=700) == ["done"] * 15


def test_the_wait_for_a_turn_on_the_callers_loop_is_not_timed(clock):
    async def ask(query):
        return {"response": await clock.block()}

    result = asyncio.run(aevaluate(data=[{"query": "?"}] * 15, target=ask, timeout=700))
    assert [row["outputs.response"] for row in result["rows"]] == ["done"] * 15


def test_a_coroutine_is_timed_for_what_it_blocks_itself(clock):
    async def never_ends():
        while True:
            await clock.block_in_a_task()

    assert outcomes([never_ends] * 2, timeout=450) == ["timeout: no result within 450 s"] * 2


def test_a_coroutine_that_blocks_for_ever_costs_only_the_calls_that_had_begun(clock):
    release, has_begun, is_blocked, calls = *(threading.Event() for _ in range(3)), []

    async def begun():
        has_begun.set()
        await asyncio.sleep(600)

    async def stuck():
        is_blocked.set()
        clock.run_until(release)

    async def healthy():
        calls.append(1)
        return "done"

    def after(event, function):
        return lambda: event.wait() and function()

    functions = [begun, after(has_begun, stuck), *[after(is_blocked, healthy)] * 3]
    try:
        assert outcomes(functions, timeout=700) == [
            "timeout: another call, which timed out, blocks the event loop",
            "timeout: no result within 700 s",
            *["done"] * 3,
        ]
    finally:
        release.set()
    assert (outcomes([healthy], timeout=700), len(calls)) == (["done"], 4)


def test_a_result_is_kept_though_the_next_call_blocks_the_loop(clock):
    release, has_begun, go_on = threading.Event(), threading.Event(), asyncio.Event()

    async def quick():
        has_begun.set()
        await go_on.wait()
        return "done"

    async def stuck():
        go_on.set()
        await asyncio.sleep(0)  # so both go on in the same pass of the loop
        clock.run_until(release)

    try:
        found = outcomes([quick, lambda: has_begun.wait() and stuck()], timeout=500)
    finally:
        release.set()
    assert found == ["done", "timeout: no result within 500 s"]
