import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gradewell.stats.estimate import Tally


def estimate(values, low=None, high=None):
    tally = Tally()
    for value in values:
        tally.add(value)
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


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_has_width_and_stays_on_the_scale(values):
    found = estimate(values, 0, 1)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high


@pytest.mark.parametrize("values", [[], [3], [3, 3], [1e308, 1e308], [1e308, -1e308]])
def test_no_interval_is_claimed_without_grounds(values):
    found = estimate(values)
    assert (found.low, found.high, found.n) == (None, None, len(values))
