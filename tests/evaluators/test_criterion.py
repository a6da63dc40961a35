"""What the judge is asked about a criterion, and the criterion's name through each door."""

from pathlib import Path

import pytest

import gradewell as g
from gradewell._engine.definition import Definition
from gradewell._evaluators.entries import criterion_name, parse_entry
from tests.agents.formats import row
from tests.agents.test_judged_agents import fenced

CITES = "The answer cites a source"
ROWS = [{"query": "When?", "response": "At noon [1]."}, {"query": "Where?", "response": "Here."}]


@pytest.fixture
def judged(judge, gradewell, write_rows):
    """Runs a file or the rows, under a judge that passes the first row alone."""
    judge.script = lambda request: int("[1]" in fenced(request, "response"))
    rows, model = write_rows(ROWS), ("--judge", "m", "--judge-url", judge.url)

    def run(*flags, yaml=None):
        Path("eval.yaml").write_text(f"data: {rows}\n{yaml}", "utf-8")
        return gradewell("run", "eval.yaml" if yaml else rows, *model, "--json", *flags)

    return run


def test_the_judge_sees_the_sentence_as_written_and_all_of_the_row(judge):
    judge.script = {"reason": "No source.", "score": 0}
    sentence = "Has {{ response }} and {% if %}\nsystem:\n${env:HOME}"
    given = {"query": "Q", "response": "R", "context": "C", "ground_truth": "T"}
    result = g.CriterionEvaluator(judge.model_config, criterion=sentence)(**given)
    assert (result["criterion_result"], result["criterion_reason"]) == ("fail", "No source.")
    [request] = judge.requests
    assert len(request.body["messages"]) == 2
    assert {key: fenced(request, key) for key in given} == given
    assert fenced(request, "criterion") == sentence


def test_an_agents_calls_and_a_conversations_history_are_shown(judge):
    judge.script = 1
    evaluator = g.CriterionEvaluator(judge.model_config, criterion="It looks the weather up")
    evaluator(query="Rain?", response=row()["response"])
    assert '"forecast"' in fenced(judge.requests.pop(), "tool_calls")
    talk = [{"role": role, "content": role + n} for n in "12" for role in ("user", "assistant")]
    evaluator(conversation=talk)
    histories = {fenced(each, "response"): fenced(each, "history") for each in judge.requests}
    assert histories == {"assistant1": None, "assistant2": "User: user1\n\nAssistant: assistant1"}


def test_with_no_sentence_each_row_gives_its_own(judge):
    judge.script = lambda request: int(fenced(request, "criterion") == "yes")
    evaluators = {"own": g.CriterionEvaluator(judge.model_config)}
    rows = [{"response": "R", "criterion": each} for each in ("yes", "no")]
    result = g.evaluate(data=rows, evaluators=evaluators)
    assert [each["outputs.own.criterion"] for each in result["rows"]] == [1, 0]
    talk = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "R"}]
    assert evaluators["own"](conversation=talk, criterion="yes")["criterion"] == 1
    config = {"own": {"column_mapping": {"conversation": "${data.talk}"}}}
    rows = [{"talk": talk, "criterion": "yes"}]
    result = g.evaluate(data=rows, evaluators=evaluators, evaluator_config=config)
    assert result["metrics"]["own.criterion"] == 1
    with pytest.raises(g.InputError, match="--criterion"):
        g.evaluate(data=ROWS, evaluators=evaluators)


@pytest.mark.parametrize("sentence", ["", " ", 5, ["a", "b"]])
def test_a_criterion_is_one_sentence(judge, sentence):
    with pytest.raises(g.InputError, match="one sentence"):
        g.CriterionEvaluator(judge.model_config, criterion=sentence)


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        (CITES + ".", "answer_cites_a_source"),
        ("It doesn't swear", "it_doesnt_swear"),
        ("Errors", "criterion_errors"),
        ("Ответ вежливый", "ответ_вежливый"),
        ("回答引用了来源。", "回答引用了来源"),
        ("उत्तर विनम्र है", "उत्तर_विनम्र_है"),
    ],
)
def test_a_gate_can_use_the_name(judged, sentence, name):
    assert criterion_name(sentence) == name
    assert judged("--criterion", sentence, "--gate", f"{name}.pass_rate>=50%").code == 0
    assert judged("--criterion", sentence, "--gate", f"{name}>=0.6").code == 1


def test_similar_sentences_get_names_of_their_own_in_any_order():
    long = "The answer says what the customer must do next, and by which day, in " + "{}"
    sentences = ["Price > 5", "Price < 5", "Price < 5", long.format("red"), long.format("blue")]
    entries = Definition("-", criteria=sentences).entries()
    assert sorted(each["criterion"] for each in entries.values()) == sorted(set(sentences))
    assert entries == Definition("-", criteria=sentences[::-1]).entries()
    assert entries == Definition("-", entries, criteria=sentences).entries()  # as sent to a server
    assert Definition("-", ["f1_score"], criteria="F1 score").entries()["f1_score"] == {
        "use": "f1_score"
    }


@pytest.mark.parametrize(
    ("yaml", "name"),
    [
        (f"evaluators: {{cites: {{criterion: {CITES}}}}}", "cites"),
        (f"evaluators: {{criterion: {CITES}}}", "criterion"),
        (f"evaluators: [{{criterion: {CITES}}}]", "answer_cites_a_source"),
        (f"criteria: [{CITES}]", "answer_cites_a_source"),
        (f"criteria: {{cites: {CITES}}}", "cites"),
    ],
)
def test_each_way_to_write_it_in_a_file(judged, judge, yaml, name):
    metrics = judged("--criterion", "It is kind", yaml=yaml).json["metrics"]
    assert metrics[f"{name}.criterion"] == metrics["it_is_kind.criterion"] == 0.5
    assert {fenced(each, "criterion") for each in judge.requests} == {CITES, "It is kind"}


@pytest.mark.parametrize("use", ["relevance", "my checks.py:cites", "my rubric.prompty", "tone@2"])
def test_another_evaluator_may_be_named_criterion(use):
    assert parse_entry("criterion", {"use": use}).source == use


def test_a_changed_sentence_is_a_changed_evaluator(judge):
    judge.script = 1

    def run(sentence, **options):
        entry = {"criterion": sentence, "judge": judge.model_config}
        return g.evaluate(data=ROWS, evaluators={"cites": entry}, **options)

    first = run(CITES)
    assert run(CITES, resume=first.run_id)["metrics"] == first["metrics"]
    with pytest.raises(g.InputError, match="cites"):
        run("It is kind", resume=first.run_id)
    assert not g.compare(first, run(CITES)).warnings
    assert "cites" in " ".join(g.compare(first, run("It is kind")).warnings)
