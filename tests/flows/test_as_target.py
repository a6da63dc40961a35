"""A flow as the target calls the model that it names, and never the judge's."""

from pathlib import Path

import pytest

from gradewell import InputError, evaluate, load_flow
from gradewell.testing import Fault

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

ROWS = [{"query": "When?", "ground_truth": "Noon."}]


@pytest.fixture
def chat(write_flow, judge, write_rows):
    """Writes a flow with a variant for each deployment. The connection names a model of its own."""

    def write(*deployments, connection="team"):
        node = {"type": "llm", "connection": connection, "source": {"path": "ask.jinja2"}}
        variants = {
            f"v{n}": {"node": node | {"inputs": {"q": "${inputs.query}", "deployment_name": name}}}
            for n, name in enumerate(deployments)
        }
        definition = {
            "inputs": {"query": {"type": "string"}},
            "outputs": {"said": {"reference": "${ask.output}"}},
            "nodes": [{"name": "ask", "use_variants": True}],
            "node_variants": {"ask": {"default_variant_id": "v0", "variants": variants}},
        }
        write_flow(definition, {"ask.jinja2": "# user:\n{{q}}"}, "chat")
        return ["run", write_rows(ROWS), "--target", "chat"]

    judge.script = "Noon."
    Path("gradewell.toml").write_text(
        f'judge = "team"\n[connections.team]\nbase_url = "{judge.url}"\nmodel = "own"\n'
    )
    return write


def models_called(judge):
    return [request.body["model"] for request in judge.requests]


def test_each_variant_calls_its_own_model(chat, gradewell, judge):
    done = gradewell(*chat("small", "large"), "--variant", "ask.v0", "--variant", "ask.v1")
    assert (done.code, models_called(judge)) == (0, ["small", "large"])


def test_a_variant_has_its_own_deployment_on_azure(chat, judge):
    chat("small", "large")
    flow = load_flow("chat", variant="ask.v1", connections={"team": judge.azure_model_config})
    flow(query="When?")
    assert "/deployments/large/" in judge.requests[0].path


def test_the_connections_model_serves_where_the_variants_agree(chat, gradewell, judge):
    assert (gradewell(*chat("small", "small")).code, models_called(judge)) == (0, ["own"])


@pytest.mark.parametrize("deployments", [("small", "small"), ("own", "")])
def test_variants_that_would_run_alike_are_refused(chat, gradewell, judge, deployments):
    done = gradewell(*chat(*deployments), "--variant", "ask.v0", "--variant", "ask.v1")
    assert (done.code, judge.requests) == (2, [])
    assert "The variants ask.v0 and ask.v1 of chat would run alike" in done.err


def test_a_judge_does_not_stand_in_for_a_flows_model(chat, gradewell, judge):
    done = gradewell(*chat("small", connection="absent"))
    assert (done.code, 'the connection "absent" is not set up' in done.err) == (2, True)
    flow = load_flow("chat")
    with pytest.raises(InputError, match="A judge does not stand in for the target"):
        evaluate(data=ROWS, target=flow)
    [row] = evaluate(data=ROWS, target=lambda query: flow(query=query))["rows"]
    assert "A judge does not stand in for the target" in row["outputs.error"]
    assert not judge.requests
    [row] = evaluate(data=ROWS, target={"flow": "chat", "judge": "team"})["rows"]
    assert (row["outputs.said"], models_called(judge)) == ("Noon.", ["own"])


@pytest.mark.usefixtures("chat")
@pytest.mark.parametrize("load", [str, load_flow])
def test_a_judge_does_not_stand_in_for_a_prompty_files_model(judge, load):
    Path("desk.prompty").write_text("---\nname: desk\n---\nuser:\n{{query}}")
    with pytest.raises(InputError, match="names no model, and a judge does not stand in"):
        evaluate(data=ROWS, target=load("desk.prompty"))
    assert not judge.requests


def test_a_wrong_mapping_of_its_output_stops_after_five_calls(chat, judge):
    chat("small")
    with pytest.raises(InputError, match=r'A reply: \{"said": "Noon."\}'):
        evaluate(data=ROWS * 200, target="chat", evaluators={"f1": "f1_score"})
    assert len(judge.requests) == 5


def test_a_reply_that_is_cut_off_marks_its_row(chat, judge):
    chat("small")
    judge.script = Fault.cut_off("No")
    [row] = evaluate(data=ROWS, target="chat")["rows"]
    assert (row["outputs.said"], row["outputs.cut_off"]) == ("No", True)
