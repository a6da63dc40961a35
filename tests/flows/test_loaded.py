"""What load_flow() returns, as a script written for promptflow uses it."""

import asyncio
from pathlib import Path

import pytest

from gradewell import GradewellWarning, InputError, evaluate, load_flow
from gradewell._core.step import Step
from gradewell.simulator import Simulator

TOOL = "from promptflow.core import tool\n@tool\ndef run({}):\n    return {}\n"
CHAT = {
    "inputs": {
        "question": {"type": "string", "is_chat_input": True},
        "chat_history": {"type": "list"},
    },
    "outputs": {"answer": {"reference": "${say.output}", "is_chat_output": True}},
    "nodes": [
        {
            "name": "say",
            "type": "python",
            "source": {"path": "say.py"},
            "inputs": {"asked": "${inputs.question}", "earlier": "${inputs.chat_history}"},
        }
    ],
}
RECITE = TOOL.format("asked, earlier", "''.join(x['inputs']['question'] for x in earlier) + asked")


@pytest.fixture
def chat(write_flow):
    return write_flow(CHAT, {"say.py": RECITE})


@pytest.fixture
def prompty():
    path = Path("p.prompty")
    path.write_text("---\nname: Plain\n---\nuser:\n{{ query }}", encoding="utf-8")
    return path


def replies(judge, target):
    simulator = Simulator(judge.model_config)
    options = {"conversation_turns": [["a", "b"]], "max_conversation_turns": 2}
    [played] = asyncio.run(simulator(target=target, **options))
    return [message["content"] for message in played["messages"][1::2]]


def test_only_its_calls_are_public(chat, prompty, judge):
    for flow in load_flow(chat), load_flow(prompty, model={"configuration": judge.model_config}):
        assert [name for name in dir(flow) if name[0] != "_" and name not in dir(Step)] == ["acall"]


def test_promptflows_members_say_what_does_their_job(chat):
    flow = load_flow(chat)
    with pytest.raises(AttributeError, match="Give connections="):
        flow.context = {"connections": {}}
    with pytest.raises(AttributeError, match="Give connections="):
        flow.context.connections = {}
    with pytest.raises(AttributeError, match="as keywords"):
        flow.invoke({"question": "a"})


def test_an_unknown_option_is_a_warning(chat):
    with pytest.warns(GradewellWarning, match='no option "variants".*variant'):
        assert load_flow(chat, variants="x")(question="a") == {"answer": "a"}


def test_keywords_replace_a_prompty_files_fields(prompty, judge):
    model = {"configuration": judge.model_config}
    load_flow(prompty, model=model, inputs={"query": {"default": "Hello"}})()
    assert judge.requests[0].text == "Hello"


def test_a_simulator_talks_to_a_flow_with_its_history(chat, judge):
    assert replies(judge, load_flow(chat)) == ["a", "ab"]


def test_a_simulator_talks_to_a_prompty_file(prompty, judge):
    judge.script = lambda request: request.text.upper()
    flow = load_flow(prompty, model={"configuration": judge.model_config})
    assert replies(judge, flow) == ["A", "B"]


def test_a_function_that_wraps_a_flow_changes_with_it(chat):
    def wrapper(flow):
        return lambda query: flow(question=query)

    options = {"data": [{"query": "a"}], "evaluators": {"e": wrapper(load_flow(chat))}}
    run = evaluate(**options)
    assert evaluate(**options, resume=run.run_id)["rows"][0]["outputs.e.answer"] == "a"
    (chat / "say.py").write_text(TOOL.format("asked, earlier", "'other'"))
    options["evaluators"] = {"e": wrapper(load_flow(chat))}
    with pytest.raises(InputError, match="changed"):
        evaluate(**options, resume=run.run_id)


def test_a_batch_run_and_then_an_evaluation_of_it(chat, write_flow):
    checker = write_flow(
        {"entry": "check:same"}, {"check.py": "def same(got, want): return got == want"}, "checker"
    )
    base = evaluate(
        data=[{"q": "a", "truth": "a"}, {"q": "b", "truth": "c"}],
        target=load_flow(chat),
        evaluator_config={"target": {"column_mapping": {"question": "${data.q}"}}},
    )
    mapping = {"got": "${run.outputs.answer}", "want": "${data.truth}"}
    run = evaluate(
        data=base,
        evaluators={"checker": load_flow(checker)},
        evaluator_config={"checker": {"column_mapping": mapping}},
    )
    assert run["metrics"] == {"checker.output": 0.5}
