from itertools import count
from pathlib import Path

from gradewell import ExactMatchEvaluator, RetrievalMatchEvaluator, evaluate

EXAMPLE = Path(__file__).parents[2] / "examples" / "rag"
NONE = dict.fromkeys(
    ["not_found", "answered_wrongly", "retrieval_unscored", "answer_unscored", "answered_anyway"], 0
)


def row(retrieved, response):
    return {
        "retrieved_ids": retrieved,
        "relevant_ids": ["a"],
        "response": response,
        "ground_truth": "yes",
    }


def split(data, **more):
    evaluators = {"match": RetrievalMatchEvaluator(), "exact": ExactMatchEvaluator()}
    return evaluate(data=data, evaluators=evaluators, **more).failure_split


def test_each_failed_row_has_one_cause_and_poor_precision_is_none():
    kinds = [(["b"], "no"), (["b", "c", "a"], "no"), (None, "no"), (["a"], None), (["b"], "yes")]
    data = [row(*kind) for times, kind in enumerate(kinds, 1) for _ in range(times)]
    data += [row(["b", "c", "a"], "yes"), row(None, "yes")]
    assert split(data) == dict(zip(NONE, range(1, 6), strict=True))


def test_an_answer_is_held_against_what_its_own_repeat_found():
    calls = count()

    def app(query):
        found, said = (["a"], "no") if next(calls) else (["b"], "yes")
        return {"retrieved_ids": found, "response": said}

    data = [{"query": "Why?", "relevant_ids": ["a"], "ground_truth": "yes"}]
    assert split(data, target=app, repeats=2) == NONE | {"answered_wrongly": 1}


def test_the_deepest_recall_counts_and_a_function_may_judge_the_answer():
    def is_right(response):
        return {"right": response == "yes"}

    depths = {f"top{k}": RetrievalMatchEvaluator(k=k) for k in (1, 2)}
    data = [row(["b", "a"], "no"), row(["b", "a"], "yes")]
    result = evaluate(data=data, evaluators=depths | {"own": is_right})
    assert result.failure_split == NONE | {"answered_wrongly": 1}
    assert evaluate(data=data, evaluators=depths).failure_split is None


def test_document_retrieval_has_found_what_it_ranks_badly():
    ranked = [{"document_id": name, "relevance_score": -at} for at, name in enumerate("bcda")]
    labels = [{"document_id": "a", "query_relevance_label": 4}]
    data = [row([], "no") | {"retrieved_documents": ranked, "retrieval_ground_truth": labels}]
    result = evaluate(data=data, evaluators={"d": "document_retrieval", "e": "exact_match"})
    assert result.failure_split == NONE | {"answered_wrongly": 1}


def test_the_examples_flawed_app_fails_for_its_two_reasons_and_its_twin_passes(gradewell):
    done = gradewell("run", EXAMPLE / "eval.yaml", "--json")
    flawed, mended = done.json
    assert done.code == 1
    assert flawed["failure_split"] == NONE | {"not_found": 3, "answered_wrongly": 3}
    assert mended["failure_split"] == NONE
    assert [gate["passed"] for gate in mended["gates"]] == [True, True]

    assert "Found, but answered wrongly 3 2, 5, 9" in " ".join(
        gradewell("show", "flawed").out.split()
    )
    for name in ("run.md", "run.html"):
        gradewell("export", "flawed", name)
    assert "| Not found, and answered wrongly | 3 | 6, 7, 8 |" in Path("run.md").read_text("utf-8")
    assert "Rows 6, 7, 8" in Path("run.html").read_text("utf-8")
