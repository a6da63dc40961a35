"""The grader classes of azure-ai-evaluation, with this server as their endpoint."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from gradewell.testing import Fault

PYTHON = os.environ.get("GRADEWELL_TEST_AZURE_PYTHON")
KEY = "not-a-real-key"

PROGRAM = """
import json, sys, time
import nltk

for package in ("corpora/wordnet", "misc/perluniprops", "tokenizers/punkt", "tokenizers/punkt_tab"):
    nltk.find(f"{package}.zip")  # fail here, rather than let the SDK download it

import azure.ai.evaluation as sdk
from azure.ai.evaluation._evaluate import _evaluate_aoai

_evaluate_aoai.sleep = lambda seconds: time.sleep(seconds / 30)  # it waits 4.5 s before each poll

config = json.loads(sys.argv[1])
pair = {"input": "{{item.response}}", "reference": "{{item.truth}}"}
asked = {"model": "scripted", "input": [{"role": "user", "content": "Rate {{item.response}}"}]}
code = "def grade(sample, item):\\n    return len(item['response']) / 10"
graders = {
    "exact": sdk.AzureOpenAIStringCheckGrader(
        model_config=config, name="Exact", operation="eq", **pair
    ),
    "near": sdk.AzureOpenAITextSimilarityGrader(
        model_config=config, name="Near", evaluation_metric="fuzzy_match", pass_threshold=0.5,
        **pair,
    ),
    "score": sdk.AzureOpenAIScoreModelGrader(
        model_config=config, name="Score", range=[1, 5], **asked
    ),
    "label": sdk.AzureOpenAILabelGrader(
        model_config=config, name="Label", labels=["good", "bad"], passing_labels=["good"], **asked
    ),
    "code": sdk.AzureOpenAIPythonGrader(
        model_config=config, name="Code", source=code, pass_threshold=0.5
    ),
    "plain": sdk.AzureOpenAIGrader(
        model_config=config,
        grader_config={"type": "string_check", "name": "Plain", "operation": "ne", **pair},
    ),
}
sdk.evaluate(data=sys.argv[2], evaluators=graders, output_path="result.json")
"""


@pytest.mark.skipif(
    not PYTHON,
    reason="needs a Python with azure-ai-evaluation in GRADEWELL_TEST_AZURE_PYTHON, and NLTK_DATA",
)
@pytest.mark.parametrize("kind", ["azure_openai", "openai"])
def test_each_of_the_sdks_graders_gets_its_scores(offer_judge, serve, write_rows, kind):
    offer_judge.script = lambda request: Fault.error(400, "No.") if "Rome" in request.text else 4
    url = serve("--allow-code", GRADEWELL_API_KEY=KEY).url
    config = {
        "azure_openai": {"azure_endpoint": url, "azure_deployment": "scripted"},
        "openai": {"base_url": f"{url}/v1", "model": "scripted"},
    }[kind] | {"api_key": KEY}
    data = write_rows([{"response": text, "truth": "Paris"} for text in ("Rome", "Paris", "Pari")])
    command = [PYTHON, "-c", PROGRAM, json.dumps(config), data]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    result = json.loads(Path("result.json").read_text("utf-8"))
    rates = {"exact": 1 / 3, "near": 2 / 3, "score": 1, "label": 1, "code": 1 / 3, "plain": 2 / 3}
    assert {name: result["metrics"][f"{name}.pass_rate"] for name in rates} == pytest.approx(rates)
    rows = result["rows"]
    assert [row["outputs.exact.passed"] for row in rows] == [False, True, False]
    assert [row["outputs.code.score"] for row in rows] == [0.4, 0.5, 0.4]
    assert [row["outputs.score.status"] for row in rows] == ["error", "completed", "completed"]
    assert [row["outputs.score.score"] for row in rows[1:]] == [4, 4]
