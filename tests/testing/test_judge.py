"""The scripted judge, as OpenAI's own client sees it."""

import openai
import pytest

from gradewell._core.errors import GradewellError
from gradewell.testing import Fault, ScriptedJudge

MESSAGES = [
    {"role": "system", "content": "One"},
    {"role": "user", "content": [{"type": "text", "text": "Two"}]},
]


def local():
    return {"max_retries": 0, "http_client": openai.DefaultHttpxClient(trust_env=False)}


def chat(judge, api_key="key"):
    with openai.OpenAI(base_url=judge.url, api_key=api_key, **local()) as client:
        return client.chat.completions.create(model="mine", messages=MESSAGES)


def test_steps_are_taken_in_turn_and_the_last_repeats():
    with ScriptedJudge([4, "text", {"a": 1}]) as judge:
        replies = [chat(judge) for _ in range(4)]
    texts = [reply.choices[0].message.content for reply in replies]
    assert texts[0].endswith('"score": 4}')
    assert texts[1:] == ["text", '{"a": 1}', '{"a": 1}']
    assert (replies[0].model, replies[0].usage.total_tokens) == ("mine", 110)
    assert judge.requests[0].text == "One\nTwo"


def test_it_serves_azure():
    script = ScriptedJudge(lambda request: request.path, api_key="key")
    with script as judge, openai.AzureOpenAI(**judge.azure_model_config, **local()) as client:
        reply = client.chat.completions.create(model="m", messages=MESSAGES)
    assert reply.choices[0].message.content == (
        "/openai/deployments/scripted-judge/chat/completions?api-version=2024-10-21"
    )


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Fault.throttle(), openai.RateLimitError),
        (Fault.unknown_model(), openai.NotFoundError),
        (Fault.rejected_parameter("model"), openai.BadRequestError),
        (Fault.server_error(503), openai.InternalServerError),
        (Fault.dropped_connection(), openai.APIConnectionError),
    ],
)
def test_faults_look_like_a_provider_s(fault, error):
    with ScriptedJudge(fault) as judge, pytest.raises(error):
        chat(judge)


def test_a_wrong_key_is_refused():
    with ScriptedJudge(api_key="right") as judge, pytest.raises(openai.AuthenticationError):
        chat(judge, "wrong")


def test_an_error_in_the_script_is_raised_on_leaving():
    with pytest.raises(KeyError), ScriptedJudge(lambda request: request.body["absent"]) as judge:
        chat(judge)


def test_it_has_no_address_until_started():
    with pytest.raises(GradewellError, match="with ScriptedJudge"):
        _ = ScriptedJudge().url
