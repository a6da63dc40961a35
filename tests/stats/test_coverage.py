"""Short runs of the simulations in benchmarks/coverage.py."""

import numpy as np
import pytest

from benchmarks import coverage


@pytest.mark.parametrize("shape", coverage.SCORES)
def test_intervals_of_scores_cover_and_are_not_needlessly_wide(shape):
    found = {n: coverage.of_scores(coverage.SCORES[shape], n, 2000) for n in coverage.SIZES}
    assert min(covered for covered, *_ in found.values()) >= 0.93
    assert found[20][1] < 1.6
    assert found[500][1] / found[500][3] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("n", coverage.SIZES)
def test_intervals_of_rates_cover_but_for_wilsons_dips(n):
    found = coverage.of_rates(n, np.arange(1, 100) / 100)
    assert found.mean() >= 0.945
    assert found.min() >= 0.91


def test_intervals_cover_with_few_unequal_clusters():
    ignored, *clustered = coverage.of_clusters(coverage.CLUSTERS["10 of 1 to 40 rows"], 0.9, 200)
    assert ignored < 0.6
    assert min(clustered) >= 0.93


@pytest.mark.parametrize("change", coverage.CHANGES)
def test_intervals_of_differences_cover(change):
    assert coverage.of_differences(*coverage.CHANGES[change], 50, 400) >= 0.93


def test_a_system_seldom_differs_from_itself():
    assert coverage.false_verdicts(50, 300) <= 0.06


@pytest.mark.parametrize("scale", [(0, 1), (1, 5)])
@pytest.mark.parametrize("churn", [0, 0.5])
def test_a_detectable_change_is_found_about_four_times_in_five(scale, churn):
    assert 0.72 <= coverage.power(scale, churn, 50, 300)[1] <= 0.9
