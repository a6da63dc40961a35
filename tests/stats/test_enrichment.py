from math import log

import numpy as np
import pytest
from scipy.stats import hypergeom

from gradewell._stats.enrichment import Enrichment, family_size, log_tail


@pytest.mark.parametrize("total", [12, 600, 100_000])
def test_the_tail_is_the_hypergeometric_one(total):
    rng = np.random.default_rng(0)
    size, bad = rng.integers(1, total, (2, 20))
    least, most = size * bad // total + 1, np.minimum(size, bad)
    hits = np.minimum(least + rng.integers(0, 150, 20), most)
    expected = hypergeom.sf(hits - 1, total, bad, size)
    assert np.exp(log_tail(hits, size, bad, total)) == pytest.approx(expected, rel=1e-6, abs=1e-300)


def test_groups_too_small_to_be_significant_are_not_corrected_for():
    assert family_size(np.array([120] * 10 + [2] * 500), 90, 600, 0.05) == 10
    assert family_size(np.array([2, 2]), 3, 6, 0.05) == 0


def test_copies_of_a_row_are_no_more_evidence_than_the_row():
    bad = np.repeat(np.arange(1000) % 100 < 10, 5)
    rows = np.arange(50)  # ten distinct rows, all bad
    test = Enrichment(np.ones(5000, bool), bad, [np.arange(5000) // 5], 0.01)
    assert test.log_p_values([rows])[0] == pytest.approx(log(hypergeom.sf(9, 1000, 100, 10)), 0.02)
