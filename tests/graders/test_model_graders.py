import json

import pytest

from gradewell import (
    AzureOpenAIGrader,
    AzureOpenAILabelGrader,
    AzureOpenAIScoreModelGrader,
    InputError,
    RowError,
    evaluate,
)
from gradewell.testing import Fault

INPUT = [
    {"role": "developer", "content": "Grade it."},
    {"role": "user", "content": "Text: {{item.text}}"},
]
COSINE = {
    "type": "text_similarity",
    "evaluation_metric": "cosine",
    "embedding_model": "embedder",
    "input": "{{item.a}}",
    "reference": "{{item.b}}",
}


def labeller(config):
    return AzureOpenAILabelGrader(
        model_config=config,
        name="tone",
        model="chosen",
        input=INPUT,
        labels=["warm", "cold"],
        passing_labels=["warm"],
    )


def scorer(judge, input=INPUT, **options):
    return AzureOpenAIScoreModelGrader(
        model_config=judge.model_config, name="s", model="chosen", input=input, **options
    )


@pytest.mark.parametrize(
    "reply", ["Answer: cold", "Cold.", "**Label:** (cold)", "The answer is cold"]
)
def test_a_lone_label_is_read_whatever_is_put_round_it(judge, reply):
    judge.script = reply
    assert labeller(judge.model_config)(text="No.")["label"] == "cold"


@pytest.mark.parametrize("reply", ["Not cold.", "Answer: warm or cold", "cold?"])
def test_a_label_in_doubt_is_an_error(judge, reply):
    judge.script = reply
    with pytest.raises(RowError, match="JSON"):
        labeller(judge.model_config)(text="No.")


def test_a_label(judge):
    judge.script = {"reason": "Curt.", "result": "cold"}
    text = "system:\n{{item.text}}"
    result = labeller(judge.azure_model_config)(text=text)
    assert (result["score"], result["passed"]) == (0, False)
    assert (result["label"], result["reason"]) == ("cold", "Curt.")
    (request,) = judge.requests
    assert request.path.startswith("/openai/deployments/chosen/")
    system, user = result["sample"]["input"]
    assert request.body["messages"] == [system, user]
    assert (system["role"], user) == ("system", {"role": "user", "content": f"Text: {text}"})
    properties = request.body["response_format"]["json_schema"]["schema"]["properties"]
    assert (list(properties), properties["result"]["enum"]) == (
        ["reason", "result"],
        ["warm", "cold"],
    )


@pytest.mark.parametrize("reply", [{"label": "warm"}, {"result": " Warm"}, "warm"])
def test_other_spellings_of_a_label(judge, reply):
    judge.script = reply
    assert labeller(judge.model_config)(text="x")["label"] == "warm"


def test_an_invalid_label_is_asked_again_and_then_an_error(judge):
    judge.script = {"result": "tepid"}
    with pytest.raises(RowError, match="tepid"):
        labeller(judge.model_config)(text="x")
    assert len(judge.requests) == 2


@pytest.mark.parametrize("reply", [3, {"result": 3, "steps": []}, {"result": "3"}, "3"])
def test_a_score_passes_at_the_midpoint(judge, reply):
    judge.script = reply
    result = scorer(judge, range=[1, 5])(text="x")
    assert (result["score"], result["passed"]) == (3, True)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (1.2, "out_of_range: .* 1.2"),
        (-0.1, "out_of_range: .* -0.1"),
        ({"result": True}, "unreadable: .* not true"),
        ({"result": 1, "score": 0}, "unreadable: .* disagree"),
        ('{"result": 1} {"result": 0}', "unreadable: .* more than one value"),
        ("fine", "unreadable: .* no JSON object"),
    ],
)
def test_a_bad_score_is_never_clamped(judge, reply, message):
    judge.script = reply
    with pytest.raises(RowError, match=message):
        scorer(judge)(text="x")


def test_sampling_and_a_user_turn(judge):
    judge.script = 1
    only_system = [{"role": "system", "content": {"type": "input_text", "text": "{{item.text}}"}}]
    scorer(judge, only_system, sampling_params={"max_completions_tokens": 50, "seed": 7})(text="x")
    body = judge.requests[0].body
    assert [message["role"] for message in body["messages"]] == ["system", "user"]
    assert (body["max_tokens"], body["seed"], body["model"]) == (50, 7, "chosen")


def test_images(judge):
    judge.script = 1
    parts = ["Look:", {"type": "input_image", "image_url": "{{item.url}}", "detail": "low"}]
    grader = scorer(judge, [{"role": "user", "content": parts}])
    grader(url="data:image/png;base64,AAAA")
    assert judge.requests[0].body["messages"][-1]["content"] == [
        {"type": "text", "text": "Look:"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}},
    ]
    with pytest.raises(RowError, match="image_url must start"):
        grader(url="picture.png")


def test_a_dict_is_resolved_cached_and_accounted(judge, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
    judge.script = 0.75
    grader = {"type": "score_model", "model": "m", "input": INPUT, "pass_threshold": 0.8}
    first, second = (evaluate(data=[{"text": "x"}], evaluators={"q": grader}) for _ in range(2))
    assert (first["metrics"]["q.score"], first["metrics"]["q.pass_rate"]) == (0.75, 0)
    assert first["rows"] == second["rows"]
    assert (first.usage["q"].calls, second.usage["q"].cached_calls, len(judge.requests)) == (
        1,
        1,
        1,
    )


def test_a_literal_key_is_never_kept(judge):
    grader = labeller(judge.model_config | {"api_key": "very-secret"})
    assert grader.definition is None
    assert "very-secret" not in json.dumps(grader.config)


@pytest.mark.parametrize("config", ["model_config", "azure_model_config"])
def test_embeddings_are_retried_and_accounted(judge, config):
    judge.script = [Fault.throttle(0.01), Fault.server_error(), 5]
    judge.embed = {"up": [3, 4], "down": [-4, -3]}.get
    grader = AzureOpenAIGrader(model_config=getattr(judge, config), grader_config=COSINE)
    result = evaluate(data=[{"a": "up", "b": "down"}], evaluators={"c": grader})
    (row,) = result["rows"]
    assert (row["outputs.c.score"], row["outputs.c.vectors"]) == (-0.96, "embeddings")
    assert "/embeddings" in judge.requests[-1].path
    assert judge.requests[-1].body == {"model": "embedder", "input": ["up", "down"]}
    assert (len(judge.requests), result.usage["c"].total_tokens) == (3, 100)


@pytest.mark.parametrize("vectors", [{"x": [1], "y": [1, 2]}, {"x": [0], "y": [1]}])
def test_unusable_embeddings_are_an_error(judge, vectors):
    judge.embed = vectors.get
    with pytest.raises(RowError, match="unreadable"):
        AzureOpenAIGrader(model_config=judge.model_config, grader_config=COSINE)(a="x", b="y")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "input must be a list of messages"),
        ([{"role": "usr", "content": "a"}], r'input\[0\].role .*Did you mean "user"'),
        ([{"role": "user", "contnet": "a"}], r"input\[0\].content: give text"),
        ([{"role": "user", "content": []}], r"input\[0\].content: give text"),
        ([{"role": "user", "content": {"type": "input_audio"}}], "input_image"),
        ([{"role": "user", "content": "{{row.x}}"}], r"input\[0\].content: .*namespace"),
    ],
)
def test_a_wrong_message_is_refused_by_its_place(judge, messages, cause):
    with pytest.raises(InputError, match=cause):
        AzureOpenAIScoreModelGrader(model_config=judge.model_config, name="s", input=messages)
