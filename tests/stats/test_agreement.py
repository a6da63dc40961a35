import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from gradewell._stats.agreement import Confusion, best_threshold, confusion, kappa, spearman

pairs = st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=40)
quick = settings(max_examples=60)


@quick
@given(pairs)
def test_spearman_is_scipys_or_undefined(rows):
    judge, people = zip(*rows, strict=True)
    if len(set(judge)) == 1 or len(set(people)) == 1:
        assert spearman(judge, people) is None
    else:
        assert spearman(judge, people) == pytest.approx(stats.spearmanr(judge, people).statistic)


@quick
@given(pairs)
def test_kappa_is_that_of_the_weighted_table(rows):
    judge, people = zip(*rows, strict=True)
    if len(set(people)) == 1:
        assert kappa(judge, people) is None
        return
    grades = np.arange(1, 6)
    seen = stats.contingency.crosstab(judge, people, levels=(grades, grades)).count
    by_chance = np.outer(seen.sum(1), seen.sum(0)) / len(rows)
    weights = np.subtract.outer(grades, grades) ** 2
    expected = 1 - (weights * seen).sum() / (weights * by_chance).sum()
    assert kappa(judge, people) == pytest.approx(expected)


def test_two_classes():
    judge = [True] * 25 + [False] * 25
    people = [True] * 20 + [False] * 5 + [True] * 10 + [False] * 15
    assert confusion(judge, people) == Confusion(20, 5, 10, 15)
    assert confusion(judge, people).balanced_accuracy == pytest.approx((20 / 30 + 15 / 20) / 2)
    assert kappa(judge, people) == pytest.approx(0.4)
    assert confusion(judge, [True] * 50).balanced_accuracy is None


def test_the_best_threshold_in_either_direction():
    scores = [1, 2, 3, 4, 5] * 6
    best = best_threshold(scores, [score >= 4 for score in scores])
    assert (best.threshold, best.balanced_accuracy) == (4, 1)
    best = best_threshold(scores, [score <= 2 for score in scores], higher_is_better=False)
    assert (best.threshold, best.balanced_accuracy) == (2, 1)


def test_a_useless_judge_gains_nothing_by_a_fitted_threshold():
    random = np.random.default_rng(0)
    found = [best_threshold(random.random(40), random.random(40) < 0.5) for _ in range(200)]
    assert np.mean([each.balanced_accuracy for each in found]) == pytest.approx(0.5, abs=0.025)


def test_no_threshold_without_spread_or_both_verdicts():
    assert best_threshold([3] * 4, [True, True, False, False]) is None
    assert best_threshold([1, 2, 3, 4], [False, True, True, True]) is None
