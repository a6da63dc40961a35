import numpy as np
import pytest

from gradewell._core.spec import DataSpec, RunSpec
from gradewell._reports.drawing import Draw
from gradewell._reports.gates.early import _clears
from gradewell._stats.paired import paired_difference
from gradewell._stats.sequences import LowerBound


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.95])
def test_the_true_mean_is_rarely_ruled_out_however_often_one_looks(rate):
    rows = np.tile(np.arange(400) < rate * 400, (1000, 1)).astype(float)
    bound = LowerBound(np.random.default_rng(0).permuted(rows, axis=1), np.ones(400), 400, 0.05)
    assert bound.shown_above(rate)[:, -1].mean() <= 0.05
    assert bound.shown_above(rate - 1 / 400)[:, -1].all()


def test_large_clusters_that_fail_are_not_outvoted_by_small_ones_that_pass():
    clusters = np.concatenate([np.repeat(np.arange(0, 200, 20), 20), np.arange(200, 400)])
    values, every = (clusters >= 200).astype(float), np.ones(400, bool)
    wrong = 0
    for seed in range(300):
        draw = Draw(RunSpec(DataSpec("", str(seed), 400, []), []), clusters, 1)
        assert np.count_nonzero(np.diff(clusters[draw.order])) == 209  # each is taken whole
        for side in (values, 1 - values):
            wrong += draw.bound(side, every, every).shown_above(0.5).any()
    assert wrong <= 0.05 * 300


def test_changes_that_clear_a_margin_early_would_pass_the_ordinary_gate():
    chance, cleared = np.random.default_rng(0), 0
    for _ in range(150):
        rows, size = chance.choice([60, 300, 2000]), chance.choice([1, 1, 4])
        steps = chance.choice([1, 4])
        before, other = chance.integers(0, steps + 1, (2, rows // size)).repeat(size, 1) / steps
        moves = chance.random(rows // size).repeat(size) < chance.choice([0, 0.01, 0.1, 1])
        after = np.where(moves, other, before)
        low = paired_difference(
            before, after, scale=(0, 1), clusters=np.arange(rows) // size, significance=0.05
        ).low
        values, amount = _clears(after - before, -low - 1e-9, rows, size)  # which just fails
        assert values.sum() <= amount
        values, amount = _clears(after - before, -low + 0.03, rows, size)
        cleared += values.sum() > amount
    assert cleared > 30
