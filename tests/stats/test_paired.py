import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, stats

from gradewell._stats.paired import holm, paired_difference

UNKNOWN = (None, None)


def difference(before, after, scale=(1, 5), clusters=None, significance=0.05):
    before, after = np.array(before, float), np.array(after, float)
    return paired_difference(
        before, after, scale=scale, clusters=clusters, significance=significance
    )


def of_rates(up, down, n, **options):
    same = [1] * (n - up - down)
    return difference([0] * up + [1] * down + same, [1] * up + [0] * down + same, (0, 1), **options)


@pytest.mark.parametrize(("up", "down"), [(1, 0), (5, 0), (6, 0), (4, 4), (3, 12), (480, 400)])
def test_rates_get_the_exact_test(up, down):
    found = of_rates(up, down, 1000)
    assert found.p_value == pytest.approx(stats.binomtest(up, up + down).pvalue, rel=1e-9)
    assert (found.delta, found.method) == ((up - down) / 1000, "exact McNemar")


def test_the_ends_of_a_rates_interval_are_where_the_score_test_rejects():
    up, down, n = 12, 3, 50
    found = of_rates(up, down, n)
    for end in (found.low, found.high):
        fit = optimize.minimize_scalar(
            lambda q, d=end: (
                -stats.multinomial.logpmf([up, down, n - up - down], n, [q + d, q, 1 - 2 * q - d])
            ),
            bounds=(0, (1 - end) / 2),
            options={"xatol": 1e-9},
        )
        score = (up - down - n * end) / np.sqrt(n * (2 * fit.x + end * (1 - end)))
        assert abs(score) == pytest.approx(stats.norm.ppf(0.975), abs=1e-5)


@pytest.mark.parametrize("n", [20, 50, 500])
@pytest.mark.parametrize("scale", [(1, 5), UNKNOWN])
def test_ordinary_scores_get_the_t_test(n, scale):
    before, after = np.random.default_rng(n).integers(1, 6, (2, n))
    found, expected = difference(before, after, scale), stats.ttest_rel(after, before)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("n", [1, 3, 5, 6, 20])
def test_equal_changes_are_no_surer_than_tosses_of_a_coin(n):
    found = difference([3] * n, [4] * n)
    assert found.p_value == 2 ** (1 - n)
    assert found.low < 1 < found.high
    assert (found.low > 0) == (found.detectable is not None) == (n >= 6)


@pytest.mark.parametrize("scale", [(0, 1), UNKNOWN])
def test_dust_is_no_change(scale):
    found = difference([0.3, 0] * 25, [0.1 + 0.2, 0.1 + 0.2 - 0.3] * 25, scale)
    assert (found.delta, found.p_value) == (0, 1)
    assert found.low < -0.01 < 0.01 < found.high
    assert found.detectable > 0.01


@pytest.mark.parametrize("values", [[], [1e308, -1e308]])
def test_no_rows_or_values_that_overflow_show_nothing(values):
    assert difference(values, values[::-1], UNKNOWN) == (None, None, None, 1.0, "none", None)


def test_a_stricter_level_moves_only_what_is_detectable():
    usual, strict = of_rates(5, 3, 50), of_rates(5, 3, 50, significance=0.005)
    assert usual[:-1] == strict[:-1]
    assert usual.detectable < strict.detectable
    assert of_rates(0, 0, 8).detectable < 1
    assert of_rates(0, 0, 8, significance=0.005).detectable is None


def test_copies_of_rows_in_clusters_add_nothing():
    before, after = np.random.default_rng(1).normal(size=(2, 12))
    clusters = np.tile(np.arange(12), 5)
    found = difference(np.tile(before, 5), np.tile(after, 5), UNKNOWN, clusters)
    assert found[:4] == pytest.approx(difference(before, after, UNKNOWN)[:4])
    assert found.method == "paired t, clustered"


@pytest.mark.parametrize("size", [10, 100])
def test_a_change_in_one_cluster_is_not_clear(size):
    assert of_rates(10, 0, 100).p_value < 0.01
    assert of_rates(10, 0, 100, clusters=np.arange(100) // size).p_value == 1


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 1, 0.5])] * 2), min_size=3, max_size=40),
    st.sampled_from([(0, 1), UNKNOWN]),
    st.booleans(),
)
def test_the_interval_has_width_and_mirrors_when_the_runs_swap(rows, scale, clustered):
    before, after = zip(*rows, strict=True)
    clusters = np.arange(len(rows)) // 2 if clustered else None
    found = difference(before, after, scale, clusters)
    swapped = difference(after, before, scale, clusters)
    assert found.low <= found.delta <= found.high
    assert found.low < found.high
    assert found.p_value < 0.05 or found.low <= 0 <= found.high
    assert (-swapped.high, -swapped.low, swapped.p_value) == pytest.approx(found[1:4])


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]
    assert holm([]) == []
