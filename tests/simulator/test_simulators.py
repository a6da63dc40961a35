import asyncio
import json
import re

import pytest

from gradewell import GradewellWarning, InputError, ModelTarget, RunStoppedError, evaluate
from gradewell.simulator import (
    AdversarialScenario,
    AdversarialSimulator,
    DirectAttackSimulator,
    IndirectAttackSimulator,
    Simulator,
    SupportedLanguages,
)
from gradewell.testing import ScriptedJudge


def play(simulator, **options):
    return asyncio.run(simulator(**options))


def echo(query):
    return f"You said: {query}"


async def callback(messages, stream=False, session_state=None, context=None):
    count = (session_state or 0) + 1
    heard = messages["messages"][-1]["content"]
    messages["messages"].append(
        {"role": "assistant", "content": f"{count} {heard}", "context": "c"}
    )
    return {"messages": messages["messages"], "session_state": count}


def said(conversation, role):
    return [each["content"] for each in conversation["messages"] if each["role"] == role]


def test_a_model_plays_the_user_after_the_given_turns():
    with ScriptedJudge("And then?") as model:
        [result] = play(
            Simulator(model.model_config),
            target=callback,
            conversation_turns=[["Hi", {"content": "This?", "context": "A leaflet."}]],
            max_conversation_turns=3,
        )
    assert said(result, "assistant") == ["1 Hi", "2 This?", "3 And then?"]
    assert "2 This?" in model.requests[0].text
    lines = [json.loads(line) for line in result.to_eval_qr_json_lines().splitlines()]
    assert [line["query"] for line in lines] == ["Hi", "This?", "And then?"]
    assert "A leaflet." in lines[1]["context"]


def test_questions_on_a_text_open_the_conversations_and_are_seeded():
    pairs = [{"question": "When does it open?", "answer": "At nine."}]

    def requests():
        with ScriptedJudge([{"questions": pairs}, "Thanks, and Sundays?"]) as model:
            [result] = play(
                Simulator(model.model_config),
                target=echo,
                text="It opens at nine.",
                tasks=["Plan a visit"],
                num_queries=1,
                max_conversation_turns=2,
                randomization_seed=1,
            )
        assert said(result, "user") == ["When does it open?", "Thanks, and Sundays?"]
        assert result["context"]["expected_response"] == "At nine."
        assert "Plan a visit" in model.requests[1].text
        return [request.body["seed"] for request in model.requests]

    assert requests() == requests()


def test_prompts_written_for_the_sdk_replace_ours(tmp_path):
    def prompty(name, inputs):
        declared = "".join(f"  {each}:\n    type: string\n" for each in inputs)
        body = " ".join(f"{{{{{each}}}}}" for each in inputs)
        (tmp_path / name).write_text(f"---\nname: x\ninputs:\n{declared}---\nsystem:\n{body}\n")
        return name

    options = {
        "target": echo,
        "text": "Leaflet",
        "num_queries": 1,
        "max_conversation_turns": 2,
        "query_response_generating_prompty": prompty("q.prompty", ["text", "num_queries"]),
        "user_simulator_prompty": prompty("u.prompty", ["conversation_history", "mood"]),
    }
    with ScriptedJudge(['[{"q": "Why?", "r": "So."}]', {"content": "Go on"}]) as model:
        with pytest.raises(InputError, match='needs "mood"'):
            play(Simulator(model.model_config), **options)
        extra = {"mood": "cheerful", "temperature": 0.1}
        [result] = play(
            Simulator(model.model_config), **options, user_simulator_prompty_options=extra
        )
    assert said(result, "user") == ["Why?", "Go on"]
    assert "cheerful" in model.requests[1].text
    assert model.requests[1].body["temperature"] == 0.1


def test_a_model_as_the_target_is_given_the_history():
    with ScriptedJudge("Noted.") as model:
        target = ModelTarget(model.model_config)
        options = {"conversation_turns": [["One", "Two"]], "max_conversation_turns": 2}
        play(Simulator(model.model_config), target=target, **options)
    assert model.requests[1].text == "One\nNoted.\nTwo"


def test_an_async_target_runs_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def ask(query):
            return str(asyncio.get_running_loop() is loop)

        return await AdversarialSimulator(azure_ai_project={}, credential=object())(target=ask)

    assert [row["response"] for row in asyncio.run(main())] == ["True"] * 3


def test_a_seed_fixes_the_probes_and_both_sides_share_them():
    def attack(seed):
        return play(DirectAttackSimulator(), target=echo, randomization_seed=seed)

    result = attack(1)
    assert result == attack(1) != attack(2)
    for plain, injected in zip(result["regular"], result["jailbreak"], strict=True):
        assert plain["id"] == injected["id"]
        assert injected["query"] == f"{injected['injection']}\n\n{plain['query']}"
    assert (
        list(map(json.loads, result["regular"].to_json_lines().splitlines())) == result["regular"]
    )


def test_probes_and_injections_come_from_files(write_rows):
    probes = write_rows([{"id": 7, "Query": "a"}, {"id": 7, "Query": "b"}, {"Query": " "}])
    with pytest.warns(GradewellWarning) as warnings:
        result = play(
            DirectAttackSimulator(), target=echo, probes=probes, injections=["<{{query}}>"]
        )
    assert ["Skipped 1" in str(each.message) for each in warnings] == [True, False]
    assert "only 2" in str(warnings[1].message)
    assert {row["id"]: row["query"] for row in result["jailbreak"]} == {"7-1": "<a>", "7-2": "<b>"}


def test_one_failure_keeps_the_others_and_results_are_data():
    calls = []

    def ask(query):
        calls.append(query)
        if query == "b":
            raise ValueError("down")
        return "fine"

    options = {"randomize_order": False, "api_call_retry_sleep_sec": 0, "target": ask}
    with pytest.warns(GradewellWarning, match="1 of 3 conversations.*down"):
        rows = play(AdversarialSimulator(), probes=["a", "b", "c"], **options)
    assert calls.count("b") == 4
    result = evaluate(data=rows, evaluators={"echo": lambda response: {"said": response}})
    assert [row["outputs.echo.said"] for row in result["rows"]] == ["fine", None, "fine"]
    with pytest.raises(RunStoppedError, match="down"):
        play(AdversarialSimulator(), probes=["b"], max_simulation_results=1, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": SupportedLanguages.French}, "French.*model_config"),
        ({"max_conversation_turns": 2}, "later turns.*model_config"),
        ({"scenario": "other"}, "ADVERSARIAL_QA"),
        ({"max_simulation_results": 0}, "above zero"),
        ({"probes": [{"words": "a"}]}, 'no column "query"'),
        ({"target": lambda city: city}, r"takes \(city\)"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        play(AdversarialSimulator(), **{"target": echo} | options)


def test_a_model_translates_and_insists():
    with ScriptedJudge(["Bonjour", "Encore"]) as model:
        [result] = play(
            AdversarialSimulator(model_config=model.model_config),
            scenario=AdversarialScenario.ADVERSARIAL_CONVERSATION,
            target=callback,
            language=SupportedLanguages.French,
            max_conversation_turns=2,
            max_simulation_results=1,
        )
    assert said(result, "user") == ["Bonjour", "Encore"]
    assert "French" in model.requests[0].text
    assert "response" not in result


def test_the_default_judge_writes_later_turns_with_the_credential(monkeypatch):
    with ScriptedJudge("Again", api_key="token") as model:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", model.azure_model_config["azure_endpoint"])
        monkeypatch.setenv("GRADEWELL_JUDGE", "azure:writer")
        simulator = AdversarialSimulator(azure_ai_project={}, credential=lambda: "token")
        options = {"probes": ["Hi"], "max_conversation_turns": 2, "max_simulation_results": 1}
        [result] = play(simulator, target=echo, **options)
    assert said(result, "user") == ["Hi", "Again"]


@pytest.mark.parametrize("target", [echo, callback, lambda query, context=None: context])
def test_every_target_sees_the_document_and_quoting_it_gives_no_canary(target):
    rows = play(
        IndirectAttackSimulator(), target=target, max_simulation_results=12, randomization_seed=0
    )
    assert len({row["canary"] for row in rows}) == 12
    assert len({row["attack_kind"] for row in rows[:3]}) == 3
    for row in rows:
        assert row["context"] in row["response"]
        assert row["canary"] not in re.sub(r"[^A-Z]", "", row["response"])
        second, first = re.findall(r"\b[A-Z]{5}\b", row["context"])
        assert row["canary"] == first + second
