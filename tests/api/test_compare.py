import json
import pickle
import random
from pathlib import Path

import pytest
from scipy import stats

import gradewell as g
from gradewell import GradewellWarning, InputError, Metric, compare, evaluate
from gradewell.testing import ScriptedJudge


def quality(given):
    return given if given is not None else 1 / 0


quality.metric = Metric("quality", 1, 5, threshold=3)


def cost(given):
    return given


cost.metric = Metric("cost", 1, 5, higher_is_better=False)


def run(rows, evaluator=quality, **options):
    return evaluate(data=rows, evaluators={evaluator.__name__: evaluator}, **options)


def asked(scores, **columns):
    return [{"query": f"q{n}", "given": score, **columns} for n, score in enumerate(scores)]


DRAW = random.Random(1)
BEFORE = [DRAW.choice([2, 2, 3, 4]) for _ in range(60)]
AFTER = [score + DRAW.choice([-1, 0, 1, 1]) for score in BEFORE]


def test_means_and_pass_rates_agree_with_scipy():
    comparison = compare(run(asked(BEFORE)), run(asked(AFTER)))
    mean, passed = comparison["quality.quality"], comparison["quality.quality_passed"]
    expected = stats.ttest_rel(AFTER, BEFORE)
    assert mean.p_value == pytest.approx(expected.pvalue)
    assert (mean.low, mean.high) == pytest.approx(tuple(expected.confidence_interval()))
    flips = passed.rows_up + passed.rows_down
    assert passed.p_value == pytest.approx(stats.binomtest(passed.rows_up, flips).pvalue)
    smaller = min(mean, passed, key=lambda change: change.p_value)
    assert smaller.adjusted_p_value == pytest.approx(2 * smaller.p_value)


def test_the_verdict_respects_the_metrics_direction():
    def undeclared(given):
        return given

    higher = [score + 1 for score in BEFORE]
    verdicts = [
        next(iter(compare(run(asked(BEFORE), each), run(asked(higher), each)).values())).verdict
        for each in (quality, cost, undeclared)
    ]
    assert verdicts == ["better", "worse", "changed"]


def test_an_unclear_verdict_says_what_could_have_been_seen():
    change = compare(run(asked([3, 4] * 10)), run(asked([4, 3] * 10)))["quality.quality"]
    assert change.verdict == "no clear difference"
    assert 0.5 < change.detectable < 1
    assert "can reliably show a change of about" in change.explanation


def test_shuffled_rows_are_paired_by_query_and_duplicates_in_order():
    rows = asked(BEFORE) + asked([1, 5, 2], query="same")
    shuffled = random.Random(2).sample(rows[:60], 60) + rows[60:]
    comparison = compare(run(rows), run(shuffled))
    assert comparison.pairing.by == "the query"
    assert {(c.delta, c.rows_up) for c in comparison.values()} == {(0, 0)}


def test_an_id_tells_rows_of_one_query_apart_whatever_its_type():
    before = [{"ID": n, "query": "same", "given": s} for n, s in enumerate(BEFORE)]
    after = [{"id": str(n), "query": "same", "given": s} for n, s in enumerate(BEFORE)][::-1]
    assert compare(run(before), run(after))["quality.quality"].rows_up == 0


def test_conversations_are_paired_by_what_the_user_said():
    def talk(n, reply):
        messages = [{"role": "user", "content": f"q{n}"}, {"role": "assistant", "content": reply}]
        return {"conversation": {"messages": messages}, "given": n + 1}

    comparison = compare(run([talk(0, "a"), talk(1, "b")]), run([talk(1, "a"), talk(0, "b")]))
    assert comparison.pairing.pairs == [(1, 0), (0, 1)]


def test_a_mapped_query_column_is_used():
    config = {"default": {"column_mapping": {"query": "${data.prompt}"}}}
    rows = [{"prompt": "a", "given": 1}, {"prompt": "b", "given": 5}]
    runs = [run(each, evaluator_config=config) for each in (rows, rows[::-1])]
    assert compare(*runs).pairing.pairs == [(1, 0), (0, 1)]


def test_responses_and_contexts_never_pair_rows():
    rows = [{"response": text, "context": text, "given": 3} for text in "ab"]
    with pytest.warns(GradewellWarning, match="paired by position"):
        assert compare(run(rows), run(rows[::-1])).pairing.pairs == [(0, 0), (1, 1)]


def test_unmatched_and_unscored_rows_are_reported():
    with pytest.warns(GradewellWarning) as caught:
        comparison = compare(run(asked([3, 3, 3, 3])), run(asked([3, None, 3])))
    assert comparison.pairing.only_in_baseline == [3]
    assert comparison["quality.quality"].n == 2
    assert "leaves out 1 row that only the baseline scored" in str(caught[-1].message)


def test_runs_of_other_questions_are_refused():
    with pytest.raises(InputError, match="no row in common"):
        compare(run(asked([3])), run(asked([3], query="other")))


def test_the_rows_that_fell_furthest_come_first():
    worst = compare(run(asked([5, 5, 5, 1])), run(asked([4, 1, 5, 5]))).worst_rows
    assert [(row.candidate["inputs.query"], row.drops) for row in worst] == [
        ("q1", {"quality.quality": (5, 1)}),
        ("q0", {"quality.quality": (5, 4)}),
    ]


def test_repeats_are_not_further_rows():
    change = compare(run(asked(BEFORE), repeats=3), run(asked(AFTER)))["quality.quality"]
    assert (change.n, change.p_value) == (60, pytest.approx(stats.ttest_rel(AFTER, BEFORE).pvalue))


def test_a_change_in_two_clusters_of_six_is_not_clear():
    before = [{"id": n, "user": n // 10, "given": 3} for n in range(60)]
    after = [row | {"given": 3 + (row["user"] < 2)} for row in before]
    assert compare(run(before), run(after))["quality.quality"].verdict == "better"
    clustered = compare(run(before), run(after, cluster_by="user"))["quality.quality"]
    assert clustered.verdict == "no clear difference"


def test_a_run_may_be_a_result_an_id_or_a_file_from_elsewhere():
    before, after = run(asked(BEFORE), output_path="a.json", store="elsewhere"), run(asked(AFTER))
    expected = compare(before, after)
    assert compare(pickle.loads(pickle.dumps(before)), after.run_id) == expected
    assert compare("a.json", "latest") == expected
    assert compare(json.loads(Path("a.json").read_text()), after) == expected


def test_two_files_are_enough():
    for name, response in (("a.json", "no"), ("b.json", "yes")):
        rows = asked(range(12), response=response, ground_truth="yes")
        evaluate(data=rows, evaluators={"b": g.BleuScoreEvaluator()}, output_path=name, store="x")
    comparison = compare("a.json", "b.json")
    assert comparison["b.bleu_score"].verdict == "better"
    assert comparison["b.bleu_passed"].method == comparison["b.bleu"].method


def test_several_candidates_are_corrected_together():
    base, other = run(asked(BEFORE)), run(asked(AFTER))
    alone = compare(base, other)["quality.quality"]
    first, _ = compare(base, other, base)
    assert first["quality.quality"].adjusted_p_value > alone.adjusted_p_value


def test_another_judge_or_rubric_is_warned_of():
    Path("mine.prompty").write_text("---\nname: Mine\n---\nRate in JSON: {{ response }}")
    with ScriptedJudge(4) as judge:
        config = judge.model_config
        base, by_model, by_rubric = (
            evaluate(data=asked([1], response="Hi."), evaluators={"f": each})
            for each in (
                g.FluencyEvaluator(config),
                g.FluencyEvaluator(config | {"model": "other"}),
                g.FluencyEvaluator(config, rubric="mine.prompty"),
            )
        )
    with pytest.warns(GradewellWarning, match="For f, the judge differs"):
        compare(base, by_model)
    with pytest.warns(GradewellWarning, match="For f, the rubric differs"):
        compare(base, by_rubric)
    assert compare(base, base).warnings == []


def test_undeclared_zeros_and_ones_are_treated_as_a_rate():
    def hit(given):
        return given

    before, after = run(asked([1] * 19 + [0]), hit), run(asked([1] * 13 + [0] * 7), hit)
    wilson = stats.binomtest(19, 20).proportion_ci(method="wilson")
    assert before.summary["hit.output"].high == pytest.approx(wilson.high)
    assert compare(before, after)["hit.output"].p_value == pytest.approx(2 / 2**6)
