import asyncio

from hypothesis import given, settings, strategies as st

from gradewell._core.batching import BATCH_BYTES, WINDOW_BYTES, Batcher, Window, batches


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


MB = 2**20
sizes = st.lists(st.integers(0, 40).map(lambda n: n * MB // 2), max_size=30)


@given(sizes, st.integers(1, 9))
def test_a_batch_ends_only_at_its_count_or_its_bytes(items, most):
    found = list(batches(items, int, most))
    assert [item for batch in found for item in batch] == items
    assert all(0 < len(batch) <= most and sum(batch[:-1]) < BATCH_BYTES for batch in found)
    assert all(len(batch) == most or sum(batch) >= BATCH_BYTES for batch in found[:-1])


def test_a_batcher_cuts_a_flood_by_its_bytes():
    async def handle(items):
        return [len(items)] * len(items)

    async def main():
        batcher = Batcher(handle, max_size=100)
        return await asyncio.gather(*(batcher.submit(n, BATCH_BYTES // 2) for n in range(5)))

    assert asyncio.run(main()) == [2, 2, 2, 2, 1]


@given(sizes, st.integers(1, 9))
def test_a_window_starts_work_in_order_and_only_while_it_has_room(items, most):
    started, in_flight = [], []

    async def main():
        window = Window(most)

        async def work(size):
            assert len(in_flight) < most
            assert sum(in_flight) < WINDOW_BYTES
            started.append(size)
            in_flight.append(size)
            for _ in range(10):
                await asyncio.sleep(0)
            in_flight.remove(size)
            return size

        return await asyncio.gather(*(window.map(work, [size] * 3, size) for size in items))

    assert asyncio.run(main()) == [[size] * 3 for size in items]
    assert started == [size for size in items for _ in range(3)]


def test_a_cancelled_caller_ends_its_work_and_frees_the_window():
    async def main():
        window = Window(2)
        waiting = asyncio.create_task(window.map(asyncio.sleep, [3600] * 3, WINDOW_BYTES // 2))
        await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
        assert waiting.cancelled()
        return await asyncio.wait_for(window.map(asyncio.sleep, [0, 0], WINDOW_BYTES), 10)

    assert asyncio.run(main()) == [None, None]
