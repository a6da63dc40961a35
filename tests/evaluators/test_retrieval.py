import random
from pathlib import Path

import pytest

from gradewell import (
    ContextPrecisionEvaluator,
    ContextRecallEvaluator,
    GradewellWarning,
    InputError,
    RetrievalEvaluator,
    RetrievalMatchEvaluator,
    RowError,
    evaluate,
)
from gradewell.testing import ScriptedJudge

NAMES = ("recall", "precision", "mrr", "ndcg")


def match(retrieved, relevant, **options):
    result = RetrievalMatchEvaluator(**options)(retrieved_ids=retrieved, relevant_ids=relevant)
    return [result[name] for name in NAMES]


@pytest.mark.parametrize("k", [None, 1, 3, 10, 40])
def test_the_figures_are_those_of_trec_eval(k):
    import pytrec_eval

    chance, ids = random.Random(k or 0), [f"d{number}" for number in range(30)]
    names = ["set_recall", "set_P", "recip_rank", "ndcg"]
    if k:
        names = [f"recall_{k}", f"P_{k}", "recip_rank", f"ndcg_cut_{k}"]
    for _ in range(200):
        retrieved = chance.choices(ids, k=chance.randint(1, 25))  # with repeats
        grades = {each: chance.randint(0, 3) for each in chance.sample(ids, 8)}
        grades[chance.choice(ids)] = 1
        # Its recip_rank has no cut-off, so the ranking is cut for it.
        run = {each: -rank for rank, each in enumerate(list(dict.fromkeys(retrieved))[:k])}
        theirs = pytrec_eval.RelevanceEvaluator({"q": grades}, set(names)).evaluate({"q": run})["q"]
        assert match(retrieved, grades, k=k) == pytest.approx([theirs[name] for name in names])


@pytest.mark.parametrize(
    ("retrieved", "relevant"),
    [
        ('["3", "7"]', "[7]"),
        ("['3', '7']", "7"),
        ([3, 3, 7, 7], 7.0),
        ([3.0, " 7", None], {"7": 2, "3": 0, "9": None}),
        ([3, 7], '{"7": 1}'),
        (["x", "Smith, J."], "Smith, J."),
    ],
)
def test_ids_are_read_however_a_file_spells_them(retrieved, relevant):
    assert match(retrieved, relevant) == pytest.approx([1, 0.5, 0.5, 0.6309298])


@pytest.mark.parametrize("nothing", [[], "[]", ""])
def test_nothing_retrieved_scores_0_and_nothing_relevant_is_skipped(nothing):
    assert match(nothing, ["a"]) == [0, 0, 0, 0]
    with pytest.warns(UserWarning, match="no id is relevant"):
        assert match(["a"], nothing) == [None] * 4


@pytest.mark.parametrize(
    ("retrieved", "relevant", "message"),
    [
        (["a", "b"], "a, b", "relevant_ids seems to be several ids"),
        ("a;b", ["a"], "retrieved_ids seems to be several ids"),
        ("[a, b]", "a", "retrieved_ids is not JSON"),
        ([{"id": "a"}], "a", r"docs\[\*\].id"),
        (None, "a", "retrieved_ids is missing"),
        (["a"], {"a": "high"}, 'the grade of "a" must be a number'),
    ],
)
def test_ids_that_cannot_be_read_are_an_error(retrieved, relevant, message):
    with pytest.raises(RowError, match=message):
        match(retrieved, relevant)


@pytest.mark.parametrize("k", [0, 2.5, True])
def test_k_is_a_count(k):
    with pytest.raises(InputError, match="k must be a whole number"):
        RetrievalMatchEvaluator(k=k)


def test_the_target_supplies_the_retrieved_ids_and_never_sees_or_supplies_the_relevant():
    seen = []

    def app(**row):
        seen.append(row)
        return {"retrieved_ids": ["b"], "relevant_ids": ["b"]}

    data = [{"query": "Why?", "retrieved_ids": ["a"], "relevant_ids": ["a"]}]
    result = evaluate(data=data, target=app, evaluators={"m": RetrievalMatchEvaluator()})
    assert result["metrics"]["m.recall"] == 0
    assert ["relevant_ids" in row for row in seen] == [False]


def test_a_column_that_is_mapped_as_the_relevant_ids_is_kept_from_the_target(gradewell, write_rows):
    Path("finder.py").write_text(
        "def ask(**row): return {'retrieved_ids': row.get('source', 'b'), 'source': 'b'}"
    )
    data = write_rows([{"query": "Why?", "source": "a"}])
    flags = ("--target", "finder.py:ask", "--map", "relevant_ids=source", "--json")
    done = gradewell("run", data, "-e", "retrieval_match", *flags)
    assert done.json["metrics"]["retrieval_match.recall"] == 0


def test_k_is_set_on_the_command_line(gradewell, write_rows):
    data = write_rows([{"retrieved_ids": ["a", "b"], "relevant_ids": ["b"]}])
    done = gradewell(
        "run", data, "-e", "retrieval_match,k=1", "-e", "deep=retrieval_match,k=4", "--json"
    )
    metrics = done.json["metrics"]
    assert (metrics["retrieval_match.recall"], metrics["deep.precision"]) == (0, 0.25)
    assert 'no option "depth"' in gradewell("run", data, "-e", "retrieval_match,depth=1").err


def verdicts(key, *truths):
    return {str(n): {"reason": "So.", key: truth} for n, truth in enumerate(truths, 1)}


def test_context_recall_is_the_share_of_statements_of_the_best_supported_answer():
    with ScriptedJudge(verdicts("supported", False, True, True, False)) as judge:
        result = ContextRecallEvaluator(judge.model_config)(
            context=["One.", "Two."], ground_truth=["Never.", "It is red. It is big. It flies."]
        )
    assert result["context_recall"] == pytest.approx(2 / 3)
    assert result["context_recall_reason"] == 'No passage supports: "It flies."'
    assert result["context_recall_result"] == "fail"
    (request,) = judge.requests
    assert "[4] It flies." in request.text


@pytest.mark.parametrize(
    ("useful", "score"),
    [((True, False, True), 5 / 6), ((False, False, True), 1 / 3), ((False, False, False), 0)],
)
def test_context_precision_rewards_useful_passages_that_come_first(useful, score):
    with ScriptedJudge(verdicts("useful", *useful)) as judge:
        evaluator = ContextPrecisionEvaluator(judge.model_config)
        result = evaluator(context='["A.", "B.", "C."]', ground_truth="Yes.")
    assert result["context_precision"] == pytest.approx(score)


@pytest.mark.parametrize("useful", [(True,), (True, True, True), (True, "maybe")])
def test_a_wrong_count_of_verdicts_is_an_error(useful):
    with ScriptedJudge(verdicts("useful", *useful)) as judge:
        evaluator = ContextPrecisionEvaluator(judge.model_config)
        with pytest.raises(RowError) as raised:
            evaluator(context=["A.", "B."], ground_truth="Yes.")
    assert raised.value.kind == "unreadable"


@pytest.mark.parametrize("cls", [ContextRecallEvaluator, ContextPrecisionEvaluator])
def test_an_empty_retrieval_scores_0_with_no_call(cls):
    with ScriptedJudge(1) as judge:
        evaluator = cls(judge.model_config)
        contexts = ([], "", "[]", "One passage.")
        scores = [evaluator(context=each, ground_truth="Yes.")[cls.keyword] for each in contexts]
    assert (scores, len(judge.requests)) == ([0, 0, 0, 1], 1)


@pytest.mark.parametrize(
    "ids",
    [["d1", "d2"], [3, 4], '["faq/7#2"]', "d1, d2", ["Dog rules.pdf"], [{"id": "a", "score": 0.5}]],
)
def test_ids_never_stand_in_for_the_context(judge, ids):
    options = {"evaluators": {"r": RetrievalEvaluator(judge.model_config)}}
    with pytest.raises(InputError, match='no column "context"'):
        evaluate(data=[{"query": "Q", "docs": []}, {"query": "Q", "docs": ids}], **options)
    with pytest.raises(InputError, match="documents has only their ids"):
        evaluate(data=[{"query": "Q"}], target=lambda query: {"documents": ids}, **options)
    assert judge.requests == []


@pytest.mark.parametrize("text", ["Dogs ride free", "Free.", "犬は無料です"])
def test_passages_stand_in_for_the_context(judge, text):
    data = [{"query": "Q", "docs": [{"id": "d1", "text": text}]}]
    with pytest.warns(GradewellWarning, match='context from "docs"'):
        evaluate(data=data, evaluators={"r": RetrievalEvaluator(judge.model_config)})
    assert text in judge.requests[0].text


def test_a_skipped_row_is_counted_once_for_all_its_metrics(gradewell, write_rows):
    rows = [{"retrieved_ids": ["a"], "relevant_ids": ids} for ids in (["a"], [])]
    assert (
        "skipped 1 row or turn" in gradewell("run", write_rows(rows), "-e", "retrieval_match").err
    )


def test_every_retrieval_metric_skips_an_unanswerable_row(judge):
    row = {"query": "Why?", "context": "A.", "ground_truth": "B.", "kind": "unanswerable"}
    evaluators = {
        "recall": RetrievalMatchEvaluator(),
        "retrieval": RetrievalEvaluator(judge.model_config),
        "context_recall": ContextRecallEvaluator(judge.model_config),
    }
    row |= {"retrieved_ids": ["a"], "relevant_ids": ["a"]}
    rows = evaluate(data=[row, row | {"kind": "simple"}], evaluators=evaluators)["rows"]
    for name in evaluators:
        assert [each[f"outputs.{name}.{name}_status"] for each in rows] == ["skipped", "completed"]
    assert len(judge.requests) == 2
