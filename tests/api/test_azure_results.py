"""Key by key against what azure-ai-evaluation 1.18.10 wrote for the same rows."""

import json

import pytest

import gradewell as g
from gradewell.testing import Fault, ScriptedJudge

JUDGED = ("groundedness", "relevance", "coherence", "fluency", "similarity", "retrieval")
AGENT = ("intent_resolution", "task_adherence", "tool_call_accuracy")
TURN_KEYS = ("", "_score", "_passed", "_result", "_reason", "_status", "_threshold", "_properties")
ROUGE_KEYS = [f"rouge.rouge_{part}" for part in ("precision", "recall", "f1_score")]
ABSENT = object()


def verdict(score):
    return {"reason": "mock reason", "score": score}


def by_marker(request):
    # Only the graded turn counts: our judge is also shown the earlier ones.
    return verdict(2 if "BAD" in request.text.rpartition("</history-")[2] else 5)


def judged(config, *names):
    return {name: getattr(g, name.title().replace("_", "") + "Evaluator")(config) for name in names}


def length(response):
    is_long = len(response) > 10
    fixed = {"label": "x", "nested": {"a": 1}, "length_threshold": 10}
    result = "pass" if is_long else "fail"
    return {"value": len(response), "is_long": is_long, "length_result": result, **fixed}


class Longest:
    def __call__(self, *, response):
        return {"n": len(response)}

    def __aggregate__(self, results):
        return {"max_n": max(result["n"] for result in results)}


def harm(response):
    bad = "BAD" in response
    return {
        "violence": "High" if bad else "Very low",
        "violence_score": 6 * bad,
        "protected_material_label": bad,
        "groundedness_pro_label": not bad,
    }


def flaky(response):
    if "BAD" in response:
        raise ValueError("no")
    return {"value": 1, "ok": True}


def app(question):
    answer = "Paris." if "France" in question else "I do not know."
    return {"answer": answer, "context": f"doc for {question}"}


def options_of(case, judge):
    config, f1 = judge.model_config, {"f1_score": g.F1ScoreEvaluator()}
    if case == "target_mapping":
        judge.script = verdict(4)
        mapping = {
            "query": "${data.question}",
            "response": "${target.answer}",
            "ground_truth": "${data.truth}",
        }
        return {
            "evaluators": f1 | judged(config, "relevance"),
            "target": app,
            "evaluator_config": {"default": {"column_mapping": mapping}},
        }
    if case == "failing_row":
        judge.script = Fault.error(400, "No.").when(lambda r: "BAD" in r.text, verdict(5))
    if case == "agent":
        judge.script = verdict(1)
    texts = ("bleu", "gleu", "meteor", "rouge")
    evaluators = {
        "nlp_only": f1 | {name: getattr(g, f"{name.title()}ScoreEvaluator")() for name in texts},
        "judged": judged(config, *JUDGED),
        "agent": judged(config, *AGENT),
        "document_retrieval": {"document_retrieval": g.DocumentRetrievalEvaluator()},
        "qa_composite": {"qa": g.QAEvaluator(config)},
        "conversation": judged(config, "groundedness", "coherence"),
        "failing_row": judged(config, "coherence") | {"flaky": flaky} | f1,
        "custom_callable": {
            "length": length,
            "agg": Longest(),
            "words": lambda response: len(response.split()),
            "harm": harm,
        },
    }
    return {"evaluators": evaluators[case]}


def every_row(count, keys):
    return {(row, f"outputs.{key}") for row in range(count) for key in keys}


def means(*keys):
    return {("metrics", key) for key in keys}


def older_keys(count, keys):
    return every_row(count, keys) | means(*keys)


def gpt(*names):
    return [f"{name}.gpt_{name}" for name in names]


def conversation_differences(name):
    per_turn = f"outputs.{name}.evaluation_per_turn"
    return {
        # The keys of earlier SDK releases are there too.
        *older_keys(3, gpt(name)),
        *every_row(3, [f"{name}.evaluation_per_turn.gpt_{name}"]),
        # evaluation_per_turn is always there, even for one turn.
        *((0, f"{per_turn}.{name}{suffix}") for suffix in TURN_KEYS),
        # A conversation passes by its worst turn, which explains it, and not by its last.
        *((row, f"outputs.{name}.{name}_{key}") for row in (1, 2) for key in ("passed", "reason")),
        (2, f"outputs.{name}.{name}_result"),
        # Its token counts are those of all its turns.
        *((row, f"outputs.{name}.{name}_properties") for row in (1, 2)),
        *means(f"{name}.binary_aggregate", f"{name}.{name}_passed"),
    }


DIFFERENCES = {
    "nlp_only": older_keys(3, ROUGE_KEYS),
    "judged": older_keys(3, gpt(*JUDGED)),
    "qa_composite": older_keys(2, [f"qa.gpt_{name}" for name in JUDGED[:5]]),
    "target_mapping": older_keys(3, gpt("relevance")),
    "custom_callable": set(),
    "agent": {
        *older_keys(1, gpt(*AGENT[:2])),
        (0, "outputs.task_adherence.task_adherence_threshold"),  # the SDK says 3, on 0 to 1
        (0, "outputs.tool_call_accuracy.tool_call_accuracy_properties"),  # we count the calls
    },
    "document_retrieval": {
        *older_keys(1, [f"document_retrieval.{k}" for k in ("xdcg@3", "fidelity", "holes_ratio")]),
        # The SDK holds labels of 0 to 4 to a threshold of 50.
        (0, "outputs.document_retrieval.document_retrieval_properties"),
    },
    "conversation": conversation_differences("groundedness")
    | conversation_differences("coherence"),
    "failing_row": {
        *older_keys(3, gpt("coherence")),
        # A failed row says why, and keeps what is not a score.
        *((1, f"outputs.{name}.error") for name in ("coherence", "flaky")),
        *((1, f"outputs.coherence.coherence_{k}") for k in ("status", "threshold", "properties")),
        # It enters no mean, where the SDK drops the whole rate.
        *means("coherence.coherence_passed", "flaky.ok"),
    },
}


def same(key, ours, theirs):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        # What was sent depends on the rubric; the model's name, on the mock.
        varying = ("sample_input", "sample_output", "model")
        return ours.keys() == theirs.keys() and all(
            same(k, ours[k], theirs[k]) for k in ours if k not in varying
        )
    if isinstance(ours, list) and isinstance(theirs, list):
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(same(key, *pair) for pair in pairs)
    if isinstance(ours, float) and key.endswith(("binary_aggregate", "_rate")):
        return round(ours, 2) == theirs  # we round nothing
    return ours == (pytest.approx(theirs, abs=1e-9) if isinstance(theirs, float) else theirs)


def cells(result):
    places = {"metrics": result["metrics"], **dict(enumerate(result["rows"]))}
    return {(place, key): value for place, each in places.items() for key, value in each.items()}


@pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")
@pytest.mark.parametrize("case", DIFFERENCES)
def test_only_the_listed_keys_differ(shared, case):
    folder = shared / "reference" / "azure-sdk-results"
    text = (folder / f"{case}.json").read_text(encoding="utf-8")
    expected = json.loads(text, parse_constant=lambda _: None)  # we write None for NaN
    with ScriptedJudge(by_marker) as judge:
        result = g.evaluate(data=folder / f"{case}.input.jsonl", **options_of(case, judge))
    ours, theirs = cells(result), cells(expected)
    assert result.keys() - {"traces", "run_id", "run"} == expected.keys()
    assert theirs.keys() <= ours.keys()
    differing = {at for at in ours if not same(at[1], ours[at], theirs.get(at, ABSENT))}
    assert differing == DIFFERENCES[case]
