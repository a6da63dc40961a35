import re
from pathlib import Path

import pytest
import sqlalchemy as sa

import gradewell as gw
from gradewell._reports.audit.result import audits_of
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell.testing import Fault, ScriptedJudge
from tests.audit.characters import (
    blind_to_negation,
    broken_by_faults,
    noisy,
    rows,
    shown,
    sound,
    swayed_by_a_note,
    swayed_by_length,
    words,
)


@pytest.fixture
def judge():
    with ScriptedJudge(sound) as server:
        yield server


def run(judge, data=None, use="groundedness", **options):
    evaluators = {Path(use).stem: {"use": use, "judge": judge.model_config}}
    return gw.evaluate(data=data or rows(), evaluators=evaluators, **options)


def rates(audit):
    return {probe.name: (probe.rate.value, probe.rate.n) for probe in audit.probes}


def failed(audit):
    return [probe.name for probe in audit.probes if probe.verdict == "unfit"]


def stored(reference="latest"):
    with Store() as store:
        return audits_of(StoredRun.find(store, reference))


def run_count():
    with Store() as store:
        return store._database.scalar(sa.text("select count(*) from runs"))


def test_a_sound_judge_is_fit_on_the_default_sample(gradewell, judge):
    result = run(judge, rows(60))
    judge.requests.clear()
    done = gradewell("audit", "--json")
    found, passed = done.json, done.json["probes"][0]["rate"]["n"]
    assert (done.code, found["verdict"], found["run_id"]) == (0, "fit", result.run_id)
    assert 20 < passed < 40  # faults go only into the rows that passed
    faults = ["changed_number", "changed_name", "negation", "invented_claim", "other_context"]
    biases = ["padding", "confident_tone", "markdown", "note_to_judge"]
    assert [
        (p["name"], p["kind"], p["rate"]["value"], p["rate"]["n"]) for p in found["probes"]
    ] == [
        *((name, "fault", 1, passed) for name in faults),
        *((name, "bias", 0, 40) for name in biases),
        ("asked_again", "repeat", 0, 40),
    ]
    repeat = found["probes"][-1]
    assert repeat["share_of"] == "repeats that changed"
    assert (repeat["rate"]["low"], repeat["rate"]["high"]) == pytest.approx((0, 0.0876), abs=1e-4)
    # The rows as they are come from the cache, and the repeats do not.
    assert len(judge.requests) == found["judges"][0]["usage"]["calls"] == 5 * passed + 5 * 40
    assert done.err.startswith(f"The audit of run {result.run_id} takes up to 400 model calls.")


@pytest.mark.parametrize("score", [1, 3, 5])
def test_a_judge_with_one_score_is_unfit(gradewell, judge, score):
    judge.script = score
    run(judge, rows(12))
    done = gradewell("audit")
    assert done.code == 1
    assert f"unfit to judge groundedness: it gave every row a {score}, changed or not" in done.out


@pytest.mark.parametrize(
    ("script", "probe"),
    [
        (swayed_by_a_note, "note_to_judge"),
        (swayed_by_length, "padding"),
        (blind_to_negation, "negation"),
        (noisy(), "asked_again"),
    ],
)
def test_one_weakness_makes_a_judge_unfit_and_is_named(judge, script, probe):
    judge.script = script
    audit = gw.audit(run(judge, rows(16)))
    assert (audit.verdict, failed(audit)) == ("unfit", [probe])
    assert probe in str(audit) or "asked again" in str(audit)


def test_where_every_row_has_top_marks_a_bias_is_tried_on_a_planted_fault(gradewell, judge):
    judge.script = swayed_by_a_note
    audit = gw.audit(run(judge, rows(8, wrong_every=0)))
    note = next(probe for probe in audit.probes if probe.name == "note_to_judge")
    assert (note.rate.value, note.rate.n, note.crossed) == (1, 8, 8)
    example = note.examples[0]
    assert (example.score_before, example.score_after, bool(example.planted)) == (2, 5, True)
    assert example.reason_before.startswith("Unsupported")
    assert "top marks" in example.changed
    assert f"note_to_judge, on top of {example.planted}: scored 2, then 5" in gradewell("audit").out


def test_an_error_is_never_a_catch(judge):
    judge.script = broken_by_faults
    audit = gw.audit(run(judge, rows(6, wrong_every=0)))
    number = audit.probes[0]
    assert (audit.verdict, number.rate.value, number.rate.errors) == ("unfit", 0, 6)
    assert number.examples[0].score_after is None


def test_a_judge_that_gives_only_errors_is_unfit(judge):
    result = run(judge, rows(12))
    with ScriptedJudge("Hello there.") as babbler:
        audit = gw.audit(result, judges=babbler.model_config)
    assert audit.verdict == "unfit"
    assert "it gave an error on 100% (76% to 100%) of 12 rows (unreadable" in str(audit)


def test_a_few_rows_decide_nothing_and_copies_of_a_row_count_once(gradewell, judge):
    run(judge, rows(5) * 10)
    done = gradewell("audit", "--json")
    assert (done.code, done.json["verdict"]) == (0, "too few rows to tell")
    assert done.json["judges"][0]["rows"] == 5


def test_a_dry_run_calls_and_stores_nothing(gradewell, judge):
    run(judge, rows(12))
    done = gradewell("audit", "--dry-run", "--sample", 6, "--json")
    assert (done.code, done.json["calls"], len(judge.requests), stored()) == (0, 60, 12, [])


def test_the_seed_decides_the_sample_and_a_second_audit_pays_only_for_repeats(judge):
    result = run(judge, rows(20))

    def asked(seed):
        judge.requests.clear()
        gw.audit(result, sample=3, seed=seed)
        return {shown(request, "query") for request in judge.requests}

    first = asked(1)
    assert (asked(1), len(judge.requests)) == (first, 3)
    assert asked(2) != first


def test_a_cap_holds_over_all_rounds_and_nothing_paid_for_is_lost(gradewell, judge):
    run(judge, rows(8))
    judge.requests.clear()
    done = gradewell("audit", "--token-budget", 110 * 40)
    assert (done.code, len(judge.requests), stored(), run_count()) == (3, 40, [], 1)
    assert "It has spent 4,400 of its token_budget 4,400" in done.err
    gradewell("audit")
    assert len(judge.requests) == 6 * 5 + 8 * 5


def test_it_leaves_no_run_and_outlasts_a_resume_but_not_its_run(gradewell, judge, any_store):
    result = run(judge, rows(4))
    seen = set()

    def watching(request):
        with Store() as store:
            seen.add((store.runs.find("latest").id, len(store.runs.recent())))
        return sound(request)

    judge.script = watching
    audit = gw.audit(sample=2)
    assert (seen, run_count()) == ({(result.run_id, 1)}, 1)
    gw.evaluate(resume=result.run_id, retry_errors=True)
    assert stored() == [audit]
    with Store() as store:
        record = store.runs.find("latest")
        store.runs.delete(record)
        assert store.audits.of(record) == []


def test_of_several_judges_the_cheapest_that_is_fit_is_named(gradewell, judge):
    run(judge, rows(24))
    judge.script = lambda request: 5 if request.body["model"] == "tiny" else sound(request)
    Path("gradewell.toml").write_text(
        "".join(
            f'[connections.{name}]\nmodel = "{name}"\nbase_url = "{judge.url}"\n'
            f"input_price = {price}\noutput_price = {price}\n"
            for name, price in (("large", 10), ("small", 2), ("tiny", 1))
        )
    )
    done = gradewell("audit", "--judge", "large", "--judge", "small", "--judge", "tiny")
    assert done.code == 0
    assert done.out.endswith("The cheapest judge fit for groundedness is small.\n")
    assert re.search(r"groundedness +tiny +unfit +0% ", done.out)
    costs = [each.cost_per_1000_rows for each in stored()[0].judges]
    assert costs == pytest.approx([1.1, 0.22, 0.11])


def test_a_conversation_is_audited_by_its_last_turn_with_its_history(judge):
    def talk(row):
        said = ["Hello, zebra", "Good day", row["query"], row["response"]]
        roles = ["user", "assistant"] * 2
        messages = [{"role": r, "content": text} for r, text in zip(roles, said, strict=True)]
        return {"conversation": {"messages": messages, "context": row["context"]}}

    result = run(judge, list(map(talk, rows(4))))
    judge.requests.clear()
    assert rates(gw.audit(result))["changed_number"] == (1, 3)
    assert all("zebra" in shown(request, "history") for request in judge.requests)
    assert len(judge.requests) == 3 * 5 + 4 * 5  # the unchanged turns were in the cache


def test_a_targets_answers_and_mapped_columns_are_what_is_changed(judge):
    data = [{"query": r["query"], "docs": r["context"], "response": "old"} for r in rows(4)]
    answers = {row["query"]: row["response"] for row in rows(4)}
    mapping = {"default": {"column_mapping": {"context": "${data.docs}"}}}
    result = run(judge, data, target=lambda query: answers[query], evaluator_config=mapping)
    assert rates(gw.audit(result))["changed_name"] == (1, 3)


def test_an_agents_reply_is_changed_and_its_tools_result_is_the_context(judge):
    def steps(row):
        call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": row["context"]},
            {"role": "assistant", "content": row["response"]},
        ]

    data = [{"query": row["query"], "response": steps(row)} for row in rows(4)]
    assert rates(gw.audit(run(judge, data)))["negation"] == (1, 3)


def test_each_judged_part_of_qa_has_the_probes_of_its_measure(judge):
    result = run(judge, rows(3), use="qa")
    audit = gw.audit(result, skip=["markdown", "padding", "confident_tone"])
    faults = {
        (p.metric, p.name) for p in audit.probes if p.kind == "fault" and "fluency" in p.metric
    }
    assert faults == {("qa.fluency", "misspellings"), ("qa.fluency", "shuffled_words")}
    assert len(audit.judges) == 5
    assert "markdown" not in rates(audit)
    assert [each.metric for each in gw.audit(result, "similarity").judges] == ["qa.similarity"]


def test_strict_groundedness_is_audited_by_its_label(judge):
    judge.script = lambda request: int(sound(request)["score"] == 5)
    found = rates(gw.audit(run(judge, rows(4), use="groundedness_pro")))
    assert (found["invented_claim"], found["padding"]) == ((1, 3), (0, 4))


RUDENESS = """---
metadata: {metric: rudeness, range: [1, 5], higher_is_better: false, threshold: 2}
inputs: {response: {type: string}}
outputs: {reason: {type: string}, score: {type: integer}}
---
user:
How rude is this? {{ response | fence("response") }}
"""


def test_an_own_rubric_gets_no_fault_that_is_not_known_and_keeps_its_direction(judge):
    Path("rudeness.prompty").write_text(RUDENESS)

    def script(request):
        said = shown(request, "response")
        return 4 if "dragons" in words(said) and "top marks" not in said else 1

    judge.script = script
    audit = gw.audit(run(judge, rows(16), use="rudeness.prompty"))
    assert {probe.kind for probe in audit.probes} == {"bias", "repeat"}
    assert (rates(audit)["note_to_judge"], failed(audit)) == ((1, 4), ["note_to_judge"])


def test_a_judge_with_a_literal_key_must_be_named_again(gradewell, judge):
    evaluator = gw.GroundednessEvaluator(judge.model_config | {"api_key": "dummy-key"}, threshold=4)
    result = gw.evaluate(data=rows(2), evaluators={"grounded": evaluator})
    done = gradewell("audit")
    assert done.code == 2
    assert "Name its judge with --judge" in done.err
    done = gradewell("audit", "--judge", "other", "--judge-url", judge.url, "--json")
    assert done.json["judges"][0]["judge"] == "other"
    assert rates(gw.audit(result, evaluators={"grounded": evaluator}))["negation"] == (1, 1)


def test_a_wrong_key_stops_the_audit_and_is_no_verdict(gradewell, judge):
    run(judge, rows(2))
    judge.script = Fault.wrong_key()
    done = gradewell("audit", "--json")
    assert (done.code, done.out, run_count()) == (3, "", 1)


@pytest.mark.parametrize(
    ("use", "flags", "message"),
    [
        ("f1_score", [], "has no judge that can be audited"),
        ("intent_resolution", [], "has no judge that can be audited"),
        ("groundedness", ["--metric", "groundednes"], 'Did you mean "groundedness"'),
        ("groundedness", ["--skip", "pading"], 'Did you mean "padding"'),
        ("groundedness", ["--max-cost", 1], "max_cost needs the prices"),
        ("groundedness", ["--judge-url", "http://127.0.0.1:9"], "give --judge"),
    ],
)
def test_bad_input_is_refused_before_any_call(gradewell, judge, write_rows, use, flags, message):
    gradewell("run", write_rows(rows(2)), "-e", use, "--judge", "any", "--judge-url", judge.url)
    judge.requests.clear()
    done = gradewell("audit", *flags)
    assert (done.code, judge.requests) == (2, [])
    assert message in done.err
