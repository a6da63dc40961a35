import asyncio

from hypothesis import given, settings, strategies as st

from gradewell._core.batching import Batcher


@settings(max_examples=60)
@given(st.lists(st.integers(0, 4), max_size=40), st.integers(1, 5), st.integers(1, 3))
def test_each_item_gets_its_own_result_within_the_limits(pauses, max_size, lanes):
    busy = 0

    async def double(items):
        nonlocal busy
        busy += 1
        assert busy <= lanes
        assert 0 < len(items) <= max_size
        await asyncio.sleep(0)
        busy -= 1
        return [2 * item for item in items]

    async def main():
        batcher = Batcher(double, max_size=max_size, lanes=lanes)
        futures = []
        for item, pause in enumerate(pauses):
            futures.append(batcher.submit(item))
            for _ in range(pause):
                await asyncio.sleep(0)
        await batcher.drain()
        return [future.result() for future in futures]

    assert asyncio.run(main()) == [2 * item for item in range(len(pauses))]


def test_a_bad_batch_fails_alone_and_a_cancelled_item_is_still_handled():
    batches = []

    async def handle(items):
        batches.append(items)
        if items == [0, 1]:
            raise OSError
        return [] if items == [2, 3] else items

    async def main():
        batcher = Batcher(handle, max_size=2)
        futures = [batcher.submit(item) for item in range(6)]
        futures[4].cancel()
        await batcher.drain()
        return [type(f.exception()) for f in futures[:4]], futures[5].result()

    assert asyncio.run(main()) == ([OSError, OSError, ValueError, ValueError], 5)
    assert batches == [[0, 1], [2, 3], [4, 5]]


@given(st.booleans())
def test_abandoning_leaves_nobody_waiting_and_frees_the_lanes(started):
    async def handle(items):
        await asyncio.sleep(items[0])
        return items

    async def main():
        batcher = Batcher(handle, max_size=1)
        futures = [batcher.submit(3600) for _ in range(3)]
        if started:
            await asyncio.sleep(0)
        await batcher.abandon()
        assert all(future.cancelled() for future in futures)
        assert await asyncio.wait_for(batcher.submit(0), 10) == 0

    asyncio.run(main())
