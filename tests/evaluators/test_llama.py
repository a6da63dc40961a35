"""Against a real server, which .ci/llama.sh starts. The tiny model proves the protocol only."""

import os

import pytest

from gradewell import FluencyEvaluator, RowError

URL = os.environ.get("GRADEWELL_TEST_JUDGE_URL")


@pytest.mark.skipif(not URL, reason="GRADEWELL_TEST_JUDGE_URL is not set")
def test_a_built_in_rubric_gets_a_verdict_in_its_schema():
    evaluator = FluencyEvaluator({"base_url": URL, "model": "smol"})
    evaluator.prompt.parameters["max_tokens"] = 100  # this model may never end its reason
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
