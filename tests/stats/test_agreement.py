import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from gradewell._stats.agreement import (
    Confusion,
    auroc,
    balanced_accuracy,
    best_threshold,
    confusion,
    kappa,
    krippendorff_alpha,
    spearman,
)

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


@pytest.mark.parametrize("sign", [1, -1])
def test_the_present_threshold_gives_way_only_to_a_better_one(sign):
    scores, people = [sign * 2, sign * 5] * 6, [False, True] * 6
    found = [
        best_threshold(scores, people, higher_is_better=sign > 0, present=sign * present).threshold
        for present in (2, 3, 6)
    ]
    assert found == [sign * 5, sign * 3, sign * 5]


def test_a_useless_judge_gains_nothing_by_a_fitted_threshold():
    random = np.random.default_rng(0)
    found = [best_threshold(random.random(40), random.random(40) < 0.5) for _ in range(200)]
    assert np.mean([each.balanced_accuracy for each in found]) == pytest.approx(0.5, abs=0.025)


def test_no_threshold_without_spread_or_both_verdicts():
    assert best_threshold([3] * 4, [True, True, False, False]) is None
    assert best_threshold([1, 2, 3, 4], [False, True, True, True]) is None


@quick
@given(pairs)
def test_auroc_is_the_share_of_pairs_in_order(rows):
    scores, passed = [score for score, _ in rows], [label > 3 for _, label in rows]
    good, bad = ([score for score, label in rows if (label > 3) == side] for side in (True, False))
    if not good or not bad:
        assert auroc(scores, passed) is auroc.interval(scores, passed) is None
        return
    expected = stats.mannwhitneyu(good, bad).statistic / (len(good) * len(bad))
    assert auroc(scores, passed) == pytest.approx(expected)
    bounds = auroc.interval(scores, passed)
    assert 0 <= bounds.low <= auroc(scores, passed) <= bounds.high <= 1


@pytest.mark.parametrize("statistic", [spearman, kappa, auroc])
def test_perfect_agreement_on_few_rows_proves_little(statistic):
    few, many = (statistic.interval([0, 1] * half, [0, 1] * half) for half in (5, 200))
    assert few.high == many.high == 1
    assert few.low < 0.75
    assert 0.96 < many.low < 1
    assert few == statistic.interval([0, 1] * 5, [0, 1] * 5)


def test_on_many_rows_the_interval_is_the_normal_one():
    judge, people = [1] * 400 + [0] * 100 + [1] * 150 + [0] * 350, [1] * 500 + [0] * 500
    margin = 1.96 * ((0.8 * 0.2 + 0.7 * 0.3) / 500) ** 0.5 / 2
    bounds = balanced_accuracy.interval(judge, people)
    assert (bounds.low, bounds.high) == pytest.approx((0.75 - margin, 0.75 + margin), abs=0.003)


def test_copies_of_a_row_in_one_cluster_add_no_certainty():
    judge, people = [1] * 16 + [0] * 4 + [1] * 6 + [0] * 14, [1] * 20 + [0] * 20
    alone = kappa.interval(judge, people)
    copied = kappa.interval(judge * 10, people * 10, list(range(40)) * 10)
    assert (copied.low, copied.high) == pytest.approx((alone.low, alone.high), abs=0.04)
    assert kappa.interval(judge, people, [0] * 40) is None


def test_a_difference_is_paired():
    people = [1, 0] * 100
    worse = [1 - label for label in people[:70]] + people[70:]
    better = people[:12] + worse[12:]
    assert kappa.interval(worse, people).high > kappa.interval(better, people).low
    assert 0 < kappa.difference(worse, better, people).low < 0.12
    same = kappa.difference(people[:20], people[:20], people[:20])
    assert same.low < -0.1 < 0.1 < same.high


def test_alpha_is_that_of_krippendorffs_worked_examples():
    """From "Computing Krippendorff's Alpha-Reliability" (2011): binary, and with missing data."""
    binary = list(zip([0, 1, 0, 0, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 1, 0, 0, 0, 0], strict=True))
    assert krippendorff_alpha(binary)[0] == pytest.approx(0.095, abs=5e-4)
    units = "111 2232 3333 3333 2222 1234 4444 1121 2222 555 11 3"
    rows = [list(map(int, unit)) for unit in units.split()]
    alpha, bounds = krippendorff_alpha(rows)
    assert alpha == pytest.approx(0.849, abs=5e-4)
    assert bounds.low < alpha < bounds.high <= 1
    assert krippendorff_alpha([[1], [2]]) == krippendorff_alpha([[3, 3], [3, 3]]) == (None, None)
