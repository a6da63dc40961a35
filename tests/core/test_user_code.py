import asyncio
import contextvars
import threading

import pytest

from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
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
