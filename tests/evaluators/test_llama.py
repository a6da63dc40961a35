"""Against a real server, which .ci/llama.sh starts. The tiny model proves the protocol only."""

import os

import pytest

from gradewell import FluencyEvaluator, RowError

URL = os.environ.get("GRADEWELL_TEST_JUDGE_URL")
SHORT_RUBRIC = """---
model: {api: chat, parameters: {temperature: 0, max_tokens: 60}}
---
user:
Rate from 1 to 5, in JSON: The 3 boats is late.

assistant:
{"reason": "Café talk, 1 slip.", "score": 3}

user:
Rate from 1 to 5, in JSON: {{ response }}
"""


@pytest.mark.skipif(not URL, reason="GRADEWELL_TEST_JUDGE_URL is not set")
def test_a_built_in_rubric_gets_a_verdict_in_its_schema(monkeypatch):
    evaluator = FluencyEvaluator({"base_url": URL, "model": "smol"})
    # This model may never end its reason. The rubric is shared, so the change must be undone.
    monkeypatch.setitem(evaluator.prompt.parameters, "max_tokens", 100)
    try:
        result = evaluator(response="The ferry leaves at noon.")
    except RowError as error:
        if error.kind != "cut_off":
            raise
        reply = error.raw
    else:
        assert result["fluency"] in (1, 2, 3, 4, 5)
        assert result["fluency_properties"]["prompt_tokens"] > 300
        reply = result["fluency_properties"]["sample_output"]
    assert "reason" in reply


@pytest.mark.skipif(not URL, reason="GRADEWELL_TEST_JUDGE_URL is not set")
def test_a_score_is_weighted_by_real_token_probabilities(tmp_path):
    rubric = tmp_path / "short.prompty"
    rubric.write_text(SHORT_RUBRIC, encoding="utf-8")
    evaluator = FluencyEvaluator({"base_url": URL, "model": "smol"}, rubric=rubric, weighted=True)
    result = evaluator(response="The 2 ferries leave at 12.")
    properties = result["fluency_properties"]
    assert properties["weighted"], properties
    shares = {int(level): share for level, share in properties["distribution"].items()}
    assert len(shares) > 1
    assert shares.keys() <= {1, 2, 3, 4, 5}
    assert max(shares, key=shares.get) == properties["plain_score"]
    assert result["fluency"] == pytest.approx(sum(n * p for n, p in shares.items()), abs=1e-4)
