import pytest
from hypothesis import given, strategies as st
from scipy import stats

from gradewell._stats.estimate import Tally


def estimate(values, low=None, high=None, clusters=None):
    tally = Tally()
    for value, cluster in zip(values, clusters or [None] * len(values), strict=True):
        tally.add(value, cluster)
    return tally.estimate(low, high, errors=0, skipped=0)


@pytest.mark.parametrize("n", [1, 2, 7, 30, 1000])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (1, 5)])
def test_values_at_the_two_ends_give_wilsons_interval(n, low, high):
    for k in {0, 1, n // 3, n - 1, n}:
        found = estimate([high] * k + [low] * (n - k), low, high)
        wilson = stats.binomtest(k, n).proportion_ci(method="wilson")
        expected = [low + (high - low) * end for end in wilson]
        assert [found.low, found.high] == pytest.approx(expected, abs=1e-12)


def test_values_without_a_scale_give_students_interval():
    values = [1e9 + value for value in (3, 14, 15, 92, 65)]
    found = estimate(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-5, rel=0)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_has_width_and_stays_on_the_scale(values):
    found = estimate(values, 0, 1)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high


@pytest.mark.parametrize("values", [[], [3], [1e308, 1e308], [1e308, -1e308]])
def test_no_interval_is_claimed_without_grounds(values):
    found = estimate(values)
    assert (found.low, found.high, found.n) == (None, None, len(values))


@pytest.mark.parametrize("value", [5, -0.3, 1e9])
def test_equal_values_without_a_scale_say_that_one_was_assumed(value):
    found = estimate([value] * 20)
    unseen = stats.binomtest(0, 20).proportion_ci(method="wilson").high * abs(value)
    assert (found.low, found.high) == pytest.approx((value - unseen, value + unseen))
    assert found.method == "wilson, assumed scale"


@pytest.mark.parametrize("value", [0, 1])
def test_nothing_but_zeros_or_ones_is_taken_for_a_rate(value):
    found, rate = estimate([value] * 20), estimate([value] * 20, 0, 1)
    assert (found.low, found.high) == (rate.low, rate.high)


def test_an_interval_stops_at_the_one_known_end():
    assert estimate([0, 0, 0, 90], low=0).low == 0


def test_copies_of_rows_in_clusters_add_nothing():
    values = [3, 14, 15, 92, 65, 35]
    found, expected = estimate(values * 5, clusters=[*range(6)] * 5), estimate(values)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
    assert (found.method, found.n) == ("t, clustered", 30)


def test_clusters_of_one_row_change_nothing():
    values = [1, 0, 1, 1]
    assert estimate(values, 0, 1, clusters=range(4)) == estimate(values, 0, 1)


def test_one_cluster_gives_no_interval():
    found = estimate([1, 0, 1], 0, 1, clusters="aaa")
    assert (found.low, found.high) == (None, None)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4)), max_size=30), st.booleans())
def test_clusters_never_narrow_an_interval(rows, has_scale):
    values, clusters = zip(*rows, (5, 0), (5, 1), strict=True)
    scale = (1, 5) if has_scale else (None, None)
    found, plain = estimate(values, *scale, clusters), estimate(values, *scale)
    assert found.low <= plain.low < plain.high <= found.high
