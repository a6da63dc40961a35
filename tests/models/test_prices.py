import subprocess
import sys

import genai_prices
import pytest
from genai_prices.data import providers
from hypothesis import given, strategies as st

from gradewell import CoherenceEvaluator, Usage, evaluate
from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, RunStoppedError
from gradewell._models.connection import resolve_connection
from gradewell._models.prices import cost_of, listed_prices
from gradewell._models.scope import CallScope
from gradewell._reports.wording import cost_cell, unpriced_note
from gradewell.testing import ScriptedJudge
from tests.models.asking import ask, completion

ROWS = [{"query": f"Question {number}?", "response": "Yes."} for number in range(30)]
CACHED = {
    "prompt_tokens": 10_000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 8000},
}
GPT_4O = (2000 * 2.5 + 8000 * 1.25 + 100 * 10) / 1e6
LISTED = [(seller.id, model.id) for seller in providers for model in seller.models]


@given(
    st.sampled_from([pair for pair in LISTED if listed_prices(*pair)]),
    st.lists(st.integers(0, 150_000), min_size=4, max_size=4),
)
def test_a_call_costs_what_the_library_says(listed, counts):
    fresh, read, written, output = counts
    prompt = fresh + read + written
    reply = ChatReply("", None, None, prompt, output, None, None, None, 0, read, written)
    usage = genai_prices.Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    expected = genai_prices.calc_price(usage, listed[1], provider_id=listed[0]).total_price
    assert cost_of(reply, listed_prices(*listed)) == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("base_url", "model", "cost"),
    [
        ("https://api.openai.com/v1", "gpt-4o", 2.5),
        ("https://openrouter.ai/api/v1", "openai/gpt-4o", 2.5),
        ("https://openrouter.ai/api/v1", "meta-llama/llama-3.3-70b-instruct:free", 0),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", 0.59),
        ("https://api.openai.com/v1", "no-such-model", None),
        ("https://models.example/v1", "gpt-4o", None),
        ("https://team--vllm.modal.run/v1", "openai/gpt-oss-120b", None),
        ("http://127.0.0.1:8000/v1", "gpt-4o", None),
        ("https://10.0.0.5/v1", "gpt-4o", None),
    ],
)
def test_the_address_decides_whose_prices_apply(base_url, model, cost):
    connection = resolve_connection({"base_url": base_url, "model": model, "api_key": "unused"})
    usage = connection.expected_usage(1_000_000, 0)
    assert usage.cost == pytest.approx(cost)
    assert usage.unpriced == ((model,) if cost is None else ())


@pytest.mark.parametrize(
    ("name", "variables", "cost"),
    [
        ("anthropic:claude-haiku-4-5", ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"), 1),
        ("gemini:gemini-2.5-flash", ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"), 0.3),
        (
            "bedrock:amazon.nova-pro-v1:0",
            ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK"),
            0.8,
        ),
        ("gpt-4o", ("OPENAI_BASE_URL", "OPENAI_API_KEY"), 2.5),
        ("ollama:gpt-4o", ("OLLAMA_HOST", "OPENAI_API_KEY"), None),
        (
            "gpt-oss-120b",
            ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
            None,
        ),  # how local servers are named
    ],
)
def test_a_vendors_own_variable_moves_its_model_with_its_price(name, variables, cost, monkeypatch):
    monkeypatch.setenv(variables[0], "http://127.0.0.1:9")
    monkeypatch.setenv(variables[1], "unused")
    assert resolve_connection(name).expected_usage(1_000_000, 0).cost == pytest.approx(cost)


@pytest.fixture
def azure(monkeypatch):
    with ScriptedJudge(completion(model="gpt-4o-2024-08-06", usage=CACHED)) as judge:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.azure_model_config["azure_endpoint"])
        yield judge


def judged(config, **options):
    return evaluate(data=ROWS, evaluators={"c": CoherenceEvaluator(config)}, **options)


@pytest.mark.parametrize(
    ("own", "cost"),
    [
        ({}, GPT_4O),
        ({"azure_deployment": "gpt-4o-mini"}, GPT_4O),
        ({"input_price": 1, "output_price": 20}, 0.012),
        ({"input_price": 1, "output_price": 20, "cached_input_price": 0.1}, 0.0048),
    ],
)
def test_a_deployment_is_priced_by_its_replies_unless_the_user_gives_prices(azure, own, cost):
    scope = CallScope()
    ask(azure.azure_model_config | own, scope=scope)
    assert scope.usage.cost == pytest.approx(cost)


def test_max_cost_holds_with_listed_prices(azure):
    result = judged(azure.azure_model_config, max_cost=5.5 * GPT_4O)
    assert (result.status, len(azure.requests)) == ("paused", 5)
    assert result.usage["c"].cost == pytest.approx(5 * GPT_4O)


def test_max_cost_refuses_a_model_with_no_price(azure):
    with pytest.raises(InputError, match="needs the prices of scripted-judge"):
        judged(azure.model_config, max_cost=1)
    azure.script = completion(model="our-own", usage=CACHED)
    with pytest.raises(RunStoppedError, match="needs the prices of scripted-judge"):
        judged(azure.azure_model_config, max_cost=1)
    assert len(azure.requests) == 1


def test_a_total_never_counts_an_unpriced_model_as_free():
    usages = [Usage(1, cost=0.5), Usage(2, unpriced=("local",)), Usage(0, 3), Usage(1, cost=0.25)]
    for total in (Usage.total(usages), Usage.total(usages[::-1])):
        assert (total.cost, total.partial_cost, total.unpriced) == (None, 0.75, ("local",))
        assert cost_cell(total) == "at least 0.75"
        assert unpriced_note(total).startswith("Cost is not counted for local:")
    assert Usage.total([usages[0], usages[2]]).cost == 0.5


def test_the_command_line_prices_a_dry_run_and_names_what_it_cannot(
    gradewell, write_rows, monkeypatch
):
    path = write_rows(ROWS)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    dry_run = ("run", path, "-e", "coherence", "--dry-run", "--judge")
    assert "~cost" in gradewell(*dry_run, "gpt-4o").out
    assert "Cost is not counted for our-own:" in gradewell(*dry_run, "our-own").out


def test_a_local_model_never_loads_the_table():
    program = """
import sys
from gradewell import CoherenceEvaluator
CoherenceEvaluator({"model": "gpt-4o", "base_url": sys.argv[1]})(query="Why?", response="So.")
print("genai_prices" in sys.modules)
"""
    with ScriptedJudge() as judge:
        printed = subprocess.check_output([sys.executable, "-c", program, judge.url], text=True)
    assert printed == "False\n"
