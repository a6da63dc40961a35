import pytest

from gradewell._core.errors import RowError
from gradewell.testing import Fault, ScriptedJudge
from tests.models.asking import ask, ask_all, request

pytestmark = pytest.mark.usefixtures("_short_backoff")


def format_of(received):
    return received.body.get("response_format", {}).get("type")


@pytest.mark.parametrize("lacks", [["json_schema"], ["json_schema", "json_object"]])
@pytest.mark.parametrize(
    "refusal",
    [
        Fault.error(400, "Invalid value.", param="response_format"),
        Fault.error(400, "Nope."),
        Fault(422, {"detail": [{"loc": ["body", "response_format"], "msg": "Bad"}]}),
        Fault.error(404, "No provider has structured outputs."),
        Fault.error(500, "Failed to build the grammar."),
        Fault(500, "Internal Server Error"),
        Fault(501, ""),
        Fault.error(200, "json_schema is unavailable."),
    ],
)
def test_formats_fall_back_and_are_remembered(refusal, lacks):
    with ScriptedJudge(refusal.when(lambda received: format_of(received) in lacks, 4)) as judge:
        assert ask_all(judge.model_config, [request()] * 10) == [4] * 10
        assert ask(judge.model_config) == 4
        judge.requests.clear()
        assert ask(judge.model_config) == 4
    [sent] = judge.requests
    assert format_of(sent) == ("json_object" if len(lacks) == 1 else None)
    assert "JSON Schema" in sent.text


@pytest.mark.parametrize("trouble", [[Fault.error(400, "Bad row.")] * 3, [Fault(503)] * 4])
def test_a_bad_row_or_an_outage_does_not_cost_the_format(trouble):
    with ScriptedJudge([*trouble, 4]) as judge:
        ask_all(judge.model_config, [request()])
        ask(judge.model_config)
    assert format_of(judge.requests[-1]) == "json_schema"


def test_a_reasoning_model_is_learned_once():
    script = Fault.rejected_parameter("max_tokens", Fault.rejected_parameter("temperature", 3))
    with ScriptedJudge(script) as judge:
        assert ask_all(judge.model_config, [request()] * 50) == [3] * 50
    assert len(judge.requests) == 52
    last = judge.requests[-1].body
    assert set(last) == {"model", "messages", "response_format", "max_completion_tokens"}


def test_calls_that_are_refused_together_all_adapt():
    with ScriptedJudge() as judge:
        ask(judge.model_config)
        judge.script = Fault.rejected_parameter("max_tokens", 3)
        assert ask_all(judge.model_config, [request()] * 50) == [3] * 50
    assert judge.requests[-1].body["max_completion_tokens"] == 800


def test_an_old_azure_version_gets_max_tokens():
    refusal = Fault.error(400, "Unrecognized request argument supplied: max_completion_tokens")
    with ScriptedJudge(refusal.when(lambda sent: "max_completion_tokens" in sent.body)) as judge:
        assert ask(judge.azure_model_config) == 5
    assert [each.body.get("max_tokens") for each in judge.requests] == [None, 800]


def test_a_value_out_of_range_is_not_dropped():
    fault = Fault.error(400, "temperature must be at most 2.", param="temperature")
    script = fault.when(lambda sent: "temperature" in sent.body)
    with ScriptedJudge(script) as judge, pytest.raises(RowError, match="at most 2"):
        ask(judge.model_config, temperature=7)


def test_a_declared_reasoning_model_needs_no_learning():
    with ScriptedJudge() as judge:
        ask(judge.model_config | {"is_reasoning_model": True})
    [sent] = judge.requests
    assert "temperature" not in sent.body
    assert sent.body["max_completion_tokens"] == 16_000


def test_a_model_without_a_system_role_gets_one_user_turn():
    fault = Fault.error(400, "System role not supported")
    with ScriptedJudge(fault.when(lambda sent: len(sent.body["messages"]) > 1)) as judge:
        ask(judge.model_config)
    assert judge.requests[-1].body["messages"] == [
        {"role": "user", "content": "Be fair.\n\nGrade this."}
    ]
