import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from benchmarks.bias_correction import JUDGES, TRUTHS, simulate
from gradewell._stats.ppi import corrected_mean


def test_many_labels_give_the_published_estimator_and_its_normal_interval():
    random = np.random.default_rng(0)
    people = random.normal(3, 1, 20_000)
    scores = 0.5 + people + random.normal(0, 0.5, 20_000)
    n = 4000
    labels, seen, unseen = people[:n], scores[:n], scores[n:]
    weight = np.cov(labels, seen)[0, 1] / ((1 + n / len(unseen)) * scores.var())
    value = weight * unseen.mean() + (labels - weight * seen).mean()
    error = np.hypot(stats.sem(labels - weight * seen), weight * stats.sem(unseen))
    found = corrected_mean(scores, [*labels, *[None] * len(unseen)], (None, None))
    assert (found.weight, found.corrected.value) == pytest.approx((weight, value))
    interval = found.corrected.low, found.corrected.high
    assert interval == pytest.approx(stats.norm.interval(0.95, value, error), abs=2e-4)


def test_labels_alone_give_wilsons_interval():
    found = corrected_mean([1] * 90, [1] * 17 + [0] * 3 + [None] * 70, (0, 1))
    wilson = stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert found.corrected == found.labels_only
    assert (found.corrected.low, found.corrected.high) == pytest.approx(tuple(wilson))


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=40),
    st.lists(st.integers(1, 5), max_size=60),
    st.booleans(),
)
def test_the_interval_has_width_and_stays_on_the_scale(pairs, others, is_perfect):
    scores = [score for score, _ in pairs] + others
    labels = [score if is_perfect else label for score, label in pairs] + [None] * len(others)
    found = corrected_mean(scores, labels, (1, 5)).corrected
    assert 1 <= found.low <= found.value <= found.high <= 5
    assert found.high - found.low > 0.1


@pytest.mark.parametrize("rows", [300, 55])
@pytest.mark.parametrize("judge", ["good", "lenient", "useless"])
@pytest.mark.parametrize("truth", ["1 to 5, mean 4.7", "rate 80%"])
def test_fifty_labels_cover_the_truth(truth, judge, rows):
    assert simulate(TRUTHS[truth], JUDGES[judge], 50, rows, 1, 400).corrected_covers >= 0.93


def test_a_biased_judge_is_corrected_and_still_narrows_the_interval():
    result = simulate(TRUTHS["1 to 5, mean 4.1"], JUDGES["lenient"], 50, 1000, 1, 300)
    assert result.judge_covers < 0.05
    assert result.corrected_covers >= 0.93
    assert result.corrected_width < 0.9 * result.labels_width


def test_clusters_are_covered():
    result = simulate(TRUTHS["rate 80%"], JUDGES["lenient"], 100, 200, 10, 300)
    assert result.corrected_covers >= 0.93


def test_one_cluster_gives_no_interval():
    found = corrected_mean([1, 2, 3], [1, 2, None], (1, 5), ["a", "a", "b"]).corrected
    assert (found.value, found.low, found.high) == (1.5, None, None)
