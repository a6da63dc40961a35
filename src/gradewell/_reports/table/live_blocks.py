"""The score table of a run that is under way. Only rows that may have changed are read again."""

import threading
from functools import lru_cache

import numpy as np

from gradewell._reports.table.score_blocks import Block, BlockMaker, State, block_starts
from gradewell._store import Store
from gradewell._store.runs import Run

_MOST_WATCHED = 4


class _Watch:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.makers: list[BlockMaker] = []


@lru_cache(_MOST_WATCHED)
def _watch(store: Store, run_key: int) -> _Watch:
    return _Watch()


def live_blocks(store: Store, run: Run) -> list[Block]:
    watch = _watch(store, run.key)
    with watch.lock:
        watch.makers = watch.makers or [BlockMaker(run, start) for start in block_starts(run)]
        reach = store.results.reach(run)
        for maker in watch.makers:
            positions = [at for at in _open_rows(maker, run.spec.repeats) if at < reach]
            for row in store.results.at(run, positions):
                maker.forget(row.position)
                maker.add(row)
        return [maker.block() for maker in watch.makers]


def _open_rows(maker: BlockMaker, repeats: int) -> list[int]:
    """Those with a step that has yet to run, or with an error that a retry may mend."""
    states = np.array([np.frombuffer(each, np.uint8) for each in maker.steps.values()])
    is_open = (states != State.SCORED).any(axis=0).reshape(-1, repeats).any(axis=1)
    return list((maker.start + np.flatnonzero(is_open)).tolist())
