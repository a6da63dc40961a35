import pytest

from gradewell import F1ScoreEvaluator, FluencyEvaluator, GradewellWarning, InputError, evaluate

ROW = {"text": "plain", "My Notes": "spaced", "a.b": "dotted", "meta": {"tags": ["x", "y"]}}


def mapped(**mappings):
    return {name: {"column_mapping": mapping} for name, mapping in mappings.items()}


def seen(row=ROW, evaluator=lambda value: {"got": value}, **options):
    return evaluate(data=[row], evaluators={"e": evaluator}, **options)["rows"][0]["outputs.e.got"]


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("${data.text}", "plain"),
        ("${data$text}", "plain"),
        ("${data.My Notes}", "spaced"),
        ("${data.a.b}", "dotted"),
        ("${data.meta.tags[1]}", "y"),
        ("${data.meta.tags.0}", "x"),
        ("${target.text}", "made"),
        ("${outputs.text}", "made"),
        ("${run.outputs.text}", "made"),
        ("${target.hits[-1].id}", 2),
        ("a fixed text", "a fixed text"),
        (7, 7),
    ],
)
def test_each_form_of_mapping(reference, expected):
    def app():
        return {"text": "made", "hits": [{"id": 1}, {"id": 2}]}

    assert seen(target=app, evaluator_config=mapped(e={"value": reference})) == expected


def test_own_mapping_overlays_default_which_overlays_names():
    row = {"a": "named", "b": "named", "c": "named"}
    config = mapped(default={"a": "shared", "b": "shared"}, e={"a": "own"})
    got = seen(row, lambda a, b, c: {"got": [a, b, c]}, evaluator_config=config)
    assert got == ["own", "shared", "named"]


def test_mapping_one_input_of_a_built_in_leaves_the_others_matched_by_name():
    result = evaluate(
        data=[{"said": "red", "Ground Truth": "red"}],
        evaluators={"f": F1ScoreEvaluator()},
        evaluator_config=mapped(f={"answer": "${data.said}"}),
    )
    assert result["metrics"]["f.f1_score"] == 1


def test_a_nested_value_is_found_by_its_last_name():
    assert seen({"item": {"value": 3}}) == 3


def test_a_target_cannot_supply_its_own_truth():
    got = seen(
        {"ground_truth": "true", "response": "old"},
        lambda response, ground_truth: {"got": [response, ground_truth]},
        target=lambda: {"response": "new", "ground_truth": "new"},
    )
    assert got == ["new", "true"]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({}, r'no column "response"(?s:.*)Its columns are: text'),
        ({"response": "${data.txet}"}, r'no column "txet"(?s:.*)\$\{data.text\}'),
        ({"response": "${data.meta.tag}"}, 'no column "meta.tag"'),
        ({"response": "${target.text}"}, "has no target"),
        ({"response": "${dat.text}"}, "not a reference"),
        ({"response": "data.text"}, "not a reference"),
        ({"response": "{{item.text}}"}, "not a reference"),
        ({"response": "Say ${data.text}"}, "nothing around it"),
    ],
)
def test_a_bad_mapping_raises_before_any_call(judge, mapping, message):
    evaluators = {name: FluencyEvaluator(judge.model_config) for name in ("good", "bad")}
    config = mapped(good={"response": "${data.text}"}, bad=mapping)
    with pytest.raises(InputError, match=message):
        evaluate(data=[ROW], evaluators=evaluators, evaluator_config=config)
    assert not judge.requests


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (mapped(e={"value": "value"}), "fixed text"),
        (mapped(ee={"value": 1}), "no evaluator of that name"),
        (mapped(e={"valeu": 1}), 'Did you mean "value"'),
        ({"e": {"value": "${data.value}"}}, "column_mapping"),
    ],
)
def test_a_likely_slip_gets_a_warning(config, message):
    with pytest.warns(GradewellWarning, match=message):
        seen({"value": 1}, evaluator_config=config)
