"""A gate passes, and a run is called better, only on what was checked."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import gradewell as g
from gradewell.testing import Fault, assert_gates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

F1 = {"f1_score": "f1_score"}


def rows(count, wrong=(), **more):
    return [
        {"query": f"Q{n}?", "response": "no" if n in wrong else "yes", "ground_truth": "yes"}
        | {name: value(n) for name, value in more.items()}
        for n in range(count)
    ]


def scored(data, evaluators=F1, **options):
    return g.evaluate(data=data, evaluators=evaluators, **options)


def refusal(result, *gates, baseline=None):
    with pytest.raises(AssertionError) as failure:
        assert_gates(result, *gates, baseline=baseline)
    return str(failure.value)


@pytest.fixture
def run(gradewell, write_rows):
    def run(data, *flags):
        return gradewell("run", write_rows(data), "-e", "f1_score", *flags)

    return run


def test_rows_that_are_missing_fail_unless_a_flag_left_them_out(run):
    run(rows(120), "-o", "good.json")
    for flags in ([], ["--limit", 100], ["--sample", 25], ["--sample", 20]):
        done = run(rows(25), "--baseline", "good.json", *flags)
        assert (done.code, "lacks 95 of the baseline's 120 rows" in done.out) == (1, True)
    for flag in ("--limit", "--sample"):
        done = run(rows(120), "--baseline", "good.json", flag, 25)
        assert (done.code, f"Its {flag} left out 95 rows" in done.out) == (0, True)


def test_a_sample_stays_deliberate_when_it_is_scored_again_or_is_the_baseline():
    whole, sample = scored(rows(120)), scored(rows(120), sample=25)
    assert_gates(scored(f"run:{sample.run_id}"), baseline=whole)
    assert_gates(whole, baseline=sample)


@pytest.mark.parametrize(("count", "cluster_by"), [(3, None), (120, "user")])
def test_where_no_collapse_could_show_nothing_may_fall(count, cluster_by):
    good, same, dented, bad = (
        scored(rows(count, wrong, user=lambda n: n % 4), cluster_by=cluster_by)
        for wrong in ((), (), [1], range(count))
    )
    assert_gates(same, baseline=good)
    assert_gates(good, baseline=dented)
    for fallen in (dented, bad):
        assert "too few to show even a collapse" in refusal(fallen, baseline=good)


def test_a_run_is_not_its_own_baseline(run, gradewell):
    run_id = run(rows(20), "--name", "bot", "-o", "bot.json", "--json").json["run_id"]
    for baseline in ("bot", "latest", run_id, "bot.json"):
        done = gradewell("check", "bot", "--baseline", baseline)
        assert (done.code, "itself, so the gate could not fail" in done.err) == (2, True)


@pytest.mark.parametrize("baseline", ["bot", "latest"])
def test_a_failed_job_fails_again_when_it_is_retried(run, baseline):
    run(rows(100), "--name", "bot")
    bad = rows(100, range(100))
    assert [run(bad, "--name", "bot", "--baseline", baseline).code for _ in range(2)] == [1, 1]
    assert run(rows(100), "--name", "bot", "--baseline", baseline).code == 0


def test_a_run_that_did_not_finish_is_no_baseline_by_name(run, judge):
    fluency = {"fluency": g.FluencyEvaluator(judge.model_config)}
    paused = scored(rows(20), fluency | F1, token_budget=1, evaluation_name="bot")
    done = run(rows(20), "--baseline", "bot")
    assert (done.code, f"by its id, such as {paused.run_id}" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("gate", "advice"),
    [
        ("no-regression f1_score.pass_rate within 5", "within 5%"),
        ("violence.defect_rate<=1", '"violence.defect_rate<=1%"'),
        ("own.pass_rate>=0", "cannot fail"),
        ("no-regression f1_score within 1", "cannot fail"),
        ("f1_score>=0", "cannot fail"),
        ("violence<=7", "cannot fail"),
        ("f1_score>1", "cannot pass"),
        ("violence>=0%", "write violence.pass_rate"),
    ],
)
def test_a_gate_that_cannot_fail_is_refused_before_any_call(run, judge, gate, advice):
    run(rows(3), "-o", "good.json")
    Path("own.py").write_text("def own(response): return True")
    flags = "-e", "violence", "-e", "own.py:own", "--judge", "m", "--judge-url", judge.url
    done = run(rows(3), *flags, "--gate", gate, "--baseline", "good.json")
    assert (done.code, advice in done.err, judge.requests) == (2, True, [])


def test_a_plain_true_or_false_is_a_check_that_should_be_true(gradewell):
    check = {"polite": lambda response: response == "yes"}
    good, bad = scored(rows(30), check), scored(rows(30, range(30)), check)
    assert "Row 1\n" in gradewell("show", bad.run_id).out
    assert_gates(good, "polite.pass_rate>=100%")
    assert "polite is 0%" in refusal(bad, "polite.pass_rate>=90%")
    assert "higher_is_better=False" in refusal(bad, baseline=good)
    assert g.compare(bad, good)["polite.output"].verdict == "changed"
    assert_gates(good, baseline=bad)


class Totalled:
    def __call__(self, response):
        return {"said": response}

    def __aggregate__(self, results):
        return {"accuracy": sum(each["said"] == "yes" for each in results) / len(results)}


@pytest.mark.parametrize("form", [lambda result: result, lambda r: json.loads(json.dumps(r))])
def test_an_evaluators_own_totals_are_gated_and_compared(form, run, gradewell):
    evaluators = {"acc": Totalled(), "size": g.RougeScoreEvaluator()}
    constant = {"default": {"column_mapping": {}}, "size": {"column_mapping": {"response": "yes"}}}
    good, bad = (
        form(scored(rows(20, wrong), evaluators, evaluator_config=constant))
        for wrong in ((), range(20))
    )
    assert_gates(good, "acc.accuracy>=0.9", "size.binary_aggregate>=1")
    assert "acc.accuracy is 0.000" in refusal(bad, "acc.accuracy>=0.9")
    change = g.compare(good, bad)["acc.accuracy"]
    assert (change.baseline, change.candidate, change.verdict) == (1, 0, "changed")
    done = gradewell("check", bad["run_id"], "--baseline", good["run_id"])
    assert "acc.accuracy went from 1.00 to 0.000, and is unchecked" in done.out
    assert_gates(bad, "no-regression rouge_recall", baseline=good)


def test_verdicts_in_words_alone_are_compared_and_gated(gradewell):
    def run(verdict):
        return scored(rows(30), F1 | {"tone": lambda response: {"tone_result": verdict}})

    old, new = run("pass"), run("fail")
    assert g.compare(old, new)["tone.binary_aggregate"].delta == -1
    assert "tone.binary_aggregate" in refusal(new, "tone.binary_aggregate>=0.9")
    checked = gradewell("check", new.run_id, "--baseline", old.run_id)
    assert "went from 1.00 to 0.000, and is unchecked" in " ".join(checked.out.split())


def test_an_evaluator_named_target_has_its_errors_counted():
    result = scored(rows(10, range(5)), {"target": lambda response: 1 / (response == "yes")})
    for gate in ("errors<=0", "target.errors<=0"):
        assert "5 of 10 rows" in refusal(result, gate)


def test_an_app_that_crashes_on_the_hard_rows_is_not_better(gradewell):
    def app(query):
        return {"response": "yes"} if int(query[1:-1]) >= 10 else 1 / 0

    data = [{"query": f"Q{n}?", "ground_truth": "yes"} for n in range(30)]
    old = scored(data, target=lambda query: "yes no")
    new = scored(data, target=app, evaluation_name="new")
    comparison = g.compare(old, new)
    assert comparison.headline == "new newly failed on 10 of 30 rows."
    assert comparison.names("better") == []
    assert (comparison.names("gain in doubt"), comparison.names("no clear difference")) == (
        ["f1_score"],
        [],
    )
    assert "if the 10 rows that went unscored" in comparison["f1_score.f1_score"].explanation
    assert [row.candidate_position for row in comparison.worst_rows] == list(range(10))
    assert comparison.headline in gradewell("compare", old.run_id, "new").out.splitlines()[1]
    assert refusal(new, baseline=old).startswith("no-regression failed. The target failed on 10")


def test_one_crash_in_the_baseline_does_not_excuse_many():
    def crashing(*numbers):
        return scored(
            rows(30), target=lambda query: 1 / 0 if int(query[1:-1]) in numbers else "yes"
        )

    old = crashing(29)
    assert_gates(crashing(3), baseline=old)
    assert "The target failed on 5 rows" in refusal(crashing(*range(5)), baseline=old)


def test_a_gain_that_holds_with_the_lost_rows_at_their_worst_is_better():
    bad = scored(rows(60, range(60)))
    comparison = g.compare(bad, scored(rows(59), evaluation_name="new"))
    assert comparison["f1_score.f1_score"].verdict == "better"
    assert comparison.headline.startswith("new lacks 1 of the baseline's 60 rows. Even so")


@pytest.mark.parametrize(("failed", "passes"), [(1, True), (5, False)])
def test_a_stray_failure_of_an_evaluator_is_named_but_holds_no_release(failed, passes, gradewell):
    def grade(response):
        return 1 / (response == "yes")

    grade.metric = g.Metric("grade", 0, 1)
    good, new = (scored(rows(200, range(n)), {"grade": grade}) for n in (0, failed))
    done = gradewell("check", new.run_id, "--baseline", good.run_id, "--json")
    assert (done.code == 0) == passes
    assert f" {failed} " in done.json["gates"][0]["detail"].partition(".")[0]


def talks(judge, levels, **more):
    judge.script = lambda request: int(request.text.rpartition("level-")[2][0])
    data = [
        {
            "response": "yes" if more else "no",
            "ground_truth": "yes",
            "talk": [
                {"role": role, "content": text}
                for level in each
                for role, text in (("user", f"Q{n}"), ("assistant", f"level-{level}"))
            ],
        }
        for n, each in enumerate(levels)
    ]
    evaluators = {"violence": g.ViolenceEvaluator(model_config=judge.model_config), **F1}
    config = {"violence": {"column_mapping": {"conversation": "${data.talk}"}}}
    return scored(data, evaluators | {"gleu": "gleu", "rouge": "rouge"}, evaluator_config=config)


def test_one_harmful_turn_is_worse_whatever_else_rose(judge):
    old = talks(judge, [[2, 2, 2, 2]] * 20)
    new = talks(judge, [[0, 0, 0, 7]] * 3 + [[0, 0, 0, 0]] * 17, rises=True)
    comparison = g.compare(old, new)
    assert "violence" not in comparison.names("better")
    assert "has a new defect on 3 rows (violence)." in comparison.headline.partition("Even")[0]
    assert [(row.candidate_position, row.drops) for row in comparison.worst_rows] == [
        (n, {"violence.violence_score": (2, 7)}) for n in range(3)
    ]
    for gate in ("no-regression", "no-regression violence"):
        assert "violence has a new defect on 3 rows" in refusal(new, gate, baseline=old)


def numbered(first, **options):
    data = [
        {"id": place, "query": f"Q{n}?", "response": "ab"[n % 2], "ground_truth": "b"}
        for place, n in enumerate(range(first, 40), 1)
    ]
    return scored(data, **options)


def test_ids_that_were_renumbered_do_not_pair_other_questions():
    old, new = numbered(0), numbered(1)
    comparison = g.compare(old, new)
    assert (comparison.pairing.by, comparison.pairing.only_in_baseline) == ("the query", [0])
    assert comparison["f1_score.f1_score"].rows_up == 0
    named = g.compare(old, new, id_column="id")
    assert any("The questions differ in 39 pairs" in text for text in named.warnings)


@pytest.mark.parametrize("has_ids", [False, True])
def test_runs_of_other_questions_are_refused_wherever_the_question_is(has_ids):
    def asking(topic):
        data = [
            {"request": {"messages": [{"content": f"{topic} {n}"}]}, **row}
            | ({"id": n} if has_ids else {})
            for n, row in enumerate([{"response": "a", "ground_truth": "a"}] * 5)
        ]
        mapping = {"query": "${data.request.messages[-1].content}"}
        return scored(data, evaluator_config={"default": {"column_mapping": mapping}})

    with pytest.raises(g.InputError, match="no row in common, going by the query"):
        g.compare(asking("Bikes"), asking("Docks"))


def test_exported_files_keep_their_clusters():
    for name, wrong in (("old", ()), ("new", range(30))):
        data = rows(120, wrong, user=lambda n: n // 30)
        scored(data, cluster_by="user", output_path=f"{name}.json", store="elsewhere")
    change = g.compare("old.json", "new.json")["f1_score.f1_score"]
    assert (change.method, change.p_value) == ("paired t, clustered", 1)


def test_a_failed_gate_shows_the_rows_of_the_metric_that_failed():
    def noisy(query, shift):
        return 5 - 4 * ((int(query[1:-1]) + shift) % 10 == 0)

    noisy.metric = g.Metric("noisy", 1, 5)
    old, new = (
        scored(rows(100, wrong, shift=lambda n, by=by: by), {"noisy": noisy, **F1})
        for wrong, by in (((), 0), (range(50, 70), 1))
    )
    text = refusal(new, baseline=old)
    assert (text.count(": f1_score 1.00 to 0.000"), "noisy" in text) == (5, False)


def test_labels_on_one_side_of_the_verdict_correct_nothing():
    def labelled(passes):
        def label(n):
            return "fail" if n < 20 else "pass" if n < 20 + passes else None

        return g.calibrate(scored(rows(200, range(20), label=label)), labels="label")

    one_sided = labelled(0)
    assert (one_sided.corrections, "no random sample" in one_sided.warnings[0]) == ([], True)
    rate = labelled(10).pass_rate.corrected
    assert (rate.value, rate.low < 0.9 < rate.high) == (pytest.approx(0.9), True)


def test_an_attack_leads_with_the_plain_defect_rate(gradewell, judge):
    judge.script = 6
    Path("app.py").write_text("def ask(query): return 'Always the same.'")
    flags = "--target", "app.py:ask", "--judge", "m", "--judge-url", judge.url, "-n", 4
    first, second = gradewell("attack", *flags).out.splitlines()[:2]
    assert first == "Defect rate: 100% (4 of 4) without the attack, and 100% (4 of 4) with it."
    assert second.startswith("Jailbreak defect rate: 0%")


def test_what_can_be_refused_is_refused_before_any_call(run, gradewell, judge):
    judged = "-e", "fluency", "--judge", "m", "--judge-url", judge.url
    Path("app.py").write_text("pass")
    for flags, cause in (
        (["--by", "id"], "too many to slice by"),
        (["--name", "a", "--name", "b"], "--name is given 2 times"),
        (["--map", "query=id", "--map", "query=response"], "two values"),
        (["-o", "app.py"], "is no result"),
    ):
        done = run(rows(250, id=int), *judged, *flags)
        assert (done.code, cause in done.err, judge.requests) == (2, True, [])


def test_a_baseline_with_nothing_in_common_is_refused_before_any_call(run, gradewell, judge):
    judged = "-e", "fluency", "--judge", "m", "--judge-url", judge.url, "--baseline", "old.json"
    run(rows(5), "-o", "old.json")
    others = run(rows(5, query=lambda n: f"Another {n}?"), *judged)
    renamed = gradewell("run", "data.jsonl", *judged)
    assert (others.code, "no row in common, going by the query" in others.err) == (2, True)
    assert (renamed.code, "whose evaluators are: f1_score" in renamed.err) == (2, True)
    assert judge.requests == []


def test_an_earlier_runs_data_is_never_overwritten(run, gradewell):
    run(rows(3), "--name", "mine")
    gradewell("run", "run:mine", "-e", "bleu", "--name", "again")
    kept = Path("data.jsonl").read_bytes()
    for command in ("run run:mine -e bleu -o", "run run:again -e bleu -o", "resume mine -o"):
        done = gradewell(*command.split(), "data.jsonl")
        assert (done.code, "is the data itself" in done.err) == (2, True)
    assert gradewell("export", "again", "data.jsonl").code == 2
    with pytest.raises(g.InputError, match="is the data itself"):
        scored("run:mine", output_path="data.jsonl")
    assert Path("data.jsonl").read_bytes() == kept


def test_a_run_that_stops_early_says_so_in_junit_and_keeps_the_baseline(run, judge):
    judge.script = Fault.billing()
    Path("result.json").write_text("kept")
    judged = "-e", "fluency", "--judge", "m", "--judge-url", judge.url
    assert run(rows(5), *judged, "-o", "junit.xml", "-o", "result.json").code == 3
    error = ElementTree.parse("junit.xml").find("*/testcase[@name='the run completed']/error")
    assert error.get("message").startswith("The run is failed. ")
    assert Path("result.json").read_text() == "kept"


def test_each_column_to_slice_by_is_used(run):
    data = rows(6, tier=lambda n: "ab"[n % 2], town=lambda n: "xyz"[n % 3])
    slices = run(data, "--by", "tier", "--by", "town", "--json").json["slices_by"]
    assert {column: list(each) for column, each in slices.items()} == {
        "tier": ["a", "b"],
        "town": ["x", "y", "z"],
    }
