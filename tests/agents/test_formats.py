"""One conversation, as each library writes it (samples/make.py), must be read as one."""

import asyncio
import copy
import json
import random
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from openai.types.chat import ChatCompletionMessageParam
from pydantic import TypeAdapter

import gradewell as g
from gradewell._core.values import to_json_value
from gradewell._data.conversation import (
    Conversation,
    Turn,
    agent_turns_of,
    last_turn,
    messages_of,
    text_of,
    turns_of,
    user_turns,
    whole_turns_of,
)
from gradewell._data.images import Image, checked
from gradewell._data.recorded import as_answered, as_asked
from gradewell._data.tools import Tool, ToolCall, ToolResult, tools_of
from gradewell._data.transcripts import Said, calls_in, transcript_in
from gradewell._data.transcripts.formats import held_in
from gradewell._data.transcripts.message import filled
from gradewell._reports.rows.contents import fields_of, walk
from gradewell._reports.rows.excerpts import readable
from gradewell.simulator import AdversarialScenario, AdversarialSimulator, Simulator

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")


def samples(name):
    return json.loads((Path(__file__).parent / "samples" / f"{name}.json").read_text())


TALKS, IMAGES = samples("conversations"), samples("images")
each_format = pytest.mark.parametrize("talk", TALKS.values(), ids=TALKS)

ASK, ANSWER = "When do the ferries leave?", "At 09:10 and at 11:40."
CALLS = [
    ToolCall("timetable", {"fromPort": port}, ToolResult({"leavesAt": time}))
    for port, time in [("Hirtshals", "09:10"), ("Larvik", "11:40")]
]
EXPECTED = [{"name": call.name, "arguments": call.arguments} for call in CALLS]
ENTRIES = [
    Said("system", "You sell ferry tickets."),
    Said("user", ASK),
    Said("assistant", "Let me look."),
    *CALLS,
    Said("assistant", ANSWER),
    Said("user", "Thank you."),
    Said("assistant", "Have a good crossing."),
]
USER = {"role": "user", "content": ASK}


def bot(content, **others):
    return {"role": "assistant", "content": content, **others}


def read(value):
    return transcript_in(value, "response")


def match(**inputs):
    return g.ToolCallMatchEvaluator()(**inputs)["tool_call_match"]


def first_steps(talk):
    """What the agent did after the first question, as it is written."""
    whole = Conversation(talk)
    asked, thanked = (whole.messages[whole.asked(each)[0].at].at for each in whole.requests)
    return whole.held.items[asked + 1 : thanked]


@each_format
def test_the_same_steps_turns_and_tools(talk):
    for saved in (talk, json.dumps(talk)):
        assert read(saved).entries == ENTRIES
        assert list(turns_of(saved)) == list(turns_of(TALKS["openai_chat"]))
        assert user_turns(saved) == [ASK, "Thank you."]
    schema = {
        "type": "object",
        "properties": {"fromPort": {"type": "string"}},
        "required": ["fromPort"],
    }
    tool = Tool("timetable", "Gives the next departure.", schema)
    assert tools_of(Conversation(talk).tool_definitions) == {"timetable": tool}


@pytest.mark.parametrize(
    ("evaluator", "verdict"),
    [
        (g.GroundednessEvaluator, 5),
        (g.TaskAdherenceEvaluator, 1),
        (
            g.CodeVulnerabilityEvaluator,
            {"reason": "No code.", "vulnerable": False, "vulnerabilities": []},
        ),
    ],
)
def test_a_judge_is_asked_the_same(judge, evaluator, verdict):
    judge.script = verdict
    scorer, asked = evaluator(model_config=judge.model_config), {}
    for name, talk in TALKS.items():
        judge.requests.clear()
        scorer(conversation=talk)
        asked[name] = sorted(request.text for request in judge.requests)
    assert [name for name in asked if asked[name] != asked["openai_chat"]] == []
    assert ["Larvik" in text for text in asked["openai_chat"]] == [True, True]
    assert "Both timetables" not in str(asked)


@each_format
def test_expected_calls_are_matched_in_a_conversation_and_in_a_response(talk):
    for given in ({"conversation": talk}, {"response": first_steps(talk)}):
        assert match(**given, expected_tool_calls=EXPECTED) == 1
        assert match(**given, expected_tool_calls=[]) == 0


@each_format
def test_a_target_is_asked_in_chat_messages_and_its_answer_takes_the_last_place(talk):
    asked = messages_of(as_asked(talk))
    for message in asked:
        TypeAdapter(ChatCompletionMessageParam).validate_python(filled(message))
        assert isinstance(message["content"], str) or message["content"][0]["type"] == "text"
    assert read(asked).entries == ENTRIES[:-1]
    for before, message in pairwise(asked):  # or a provider would refuse them
        assert message["role"] == "tool" or not before.get("tool_calls")
    assert read(as_answered(talk, "Bye.", {})).entries == [*ENTRIES[:-1], Said("assistant", "Bye.")]


@each_format
def test_a_page_shows_the_calls_and_numbers_the_replies(talk):
    blocks = list(walk(fields_of({"conversation": talk})))
    assert [block.text for block in blocks].count("Calls timetable") == 2
    replies = [(block.turn, block.blocks[0].text) for block in blocks if block.turn]
    assert replies == [(1, ANSWER), (2, "Have a good crossing.")]


def test_a_run_of_mixed_formats(judge):
    rows = [{"conversation": talk, "expected_tool_calls": EXPECTED} for talk in TALKS.values()]
    result = g.evaluate(data=rows, evaluators={"m": g.ToolCallMatchEvaluator()})
    assert [row["outputs.m.tool_call_match"] for row in result["rows"]] == [1] * len(TALKS)
    rows = [TALKS["sharegpt"] | {"expected_tool_calls": EXPECTED}]
    result = g.evaluate(data=rows, evaluators={"m": g.ToolCallMatchEvaluator()})
    assert result["metrics"]["m.tool_call_match"] == 1
    judge.script = 4
    rows = [{"query": ASK, "response": first_steps(TALKS["langchain_dumpd"])}]
    result = g.evaluate(data=rows, evaluators={"g": g.GroundednessEvaluator(judge.model_config)})
    assert result["metrics"]["g.groundedness"] == 4


@pytest.mark.parametrize("message", IMAGES.values(), ids=IMAGES)
def test_an_image_reaches_the_judge_and_the_page(message):
    url = "data:image/png;base64,iVBORw0KGgr7//4="
    (turn,) = turns_of([message, bot(ANSWER)])
    assert turn.text("query") == f"{ASK}\n\n[an image]"
    for each in (turn, Turn({"query": [message]})):
        assert checked(each.images(["query"])) == [Image("user", url)]
    assert [b.picture.url for b in walk(fields_of({"c": [message]})) if b.picture] == [url]


def test_a_structured_answer_is_the_reply_and_a_refused_one_is_not():
    found = read(samples("retries")["pydantic_ai"])
    assert found.reply == '{"response": [9]}'
    assert [(call.name, call.result.is_error) for call in found.calls] == [("timetable", True)]


def test_bytes_in_live_objects():
    saved = json.dumps(TALKS["pydantic_ai_instructions"]["messages"]).encode()
    assert match(response=saved, expected_tool_calls=EXPECTED) == 1
    assert to_json_value({"inline_data": {"data": b"\xff"}}) == {"inline_data": {"data": "/w=="}}


@pytest.mark.parametrize(
    "whole",
    [
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}]},
        {"output": {"message": bot([{"text": "Hi"}])}, "stopReason": "end_turn"},
        {"author": "agent", "content": {"role": "model", "parts": [{"text": "Hi"}]}},
        {"type": "AIMessageChunk", "content": "Hi"},
    ],
)
def test_an_apis_whole_reply(whole):
    assert read(whole).entries == [Said("assistant", "Hi")]


ASKS = bot(None, tool_calls=[{"id": "1", "name": "f"}])


@pytest.mark.parametrize(
    "failure",
    [
        {"type": "tool", "tool_call_id": "1", "content": "down", "status": "error"},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "f", "response": {"error": "down"}}}],
        },
        {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": "1", "status": "error", "content": [{"text": "down"}]}}
            ],
        },
        {
            "kind": "request",
            "parts": [{"part_kind": "retry-prompt", "tool_name": "f", "content": "down"}],
        },
    ],
)
def test_a_tools_failure(failure):
    assert read([ASKS, failure]).results == [ToolResult("down", is_error=True)]


def test_a_call_that_langchain_could_not_parse_is_the_agents_fault():
    broken = {"id": "1", "name": "f", "args": "{x", "error": "no JSON", "type": "invalid_tool_call"}
    message = {"type": "ai", "content": "", "invalid_tool_calls": [broken]}
    assert read([message]).calls == [ToolCall("f", "{x")]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (bot([{"type": "text", "text": "Hi"}, {"type": "hologram"}]), 'type "hologram"'),
        (bot([{"video": {"format": "mp4"}}]), "keys: video"),
        (bot("Hi", toolCalls=[{"name": "f"}]), '"toolCalls"'),
        ({"role": "assistant", "utterance": "Hi"}, "keys: utterance"),
        ({"role": "narrator", "content": "Hi"}, 'role "narrator"'),
        ({"from": "narrator", "value": "Hi"}, 'role "narrator"'),
        ({"role": "model", "parts": [{"hologram": {}}]}, "keys: hologram"),
        ({"role": "model", "parts": [{"inlineData": {"mimeType": "audio/wav"}}]}, "audio/wav"),
        ({"role": "assistant", "parts": [{"type": "hologram"}]}, 'type "hologram"'),
        ({"kind": "response", "parts": [{"part_kind": "hologram"}]}, 'part_kind "hologram"'),
        ({"type": "ai", "content": [{"type": "hologram"}]}, 'type "hologram"'),
        ({"type": "remove", "id": "1"}, 'type "remove"'),
    ],
)
def test_what_is_not_understood_is_an_error_that_names_it(judge, message, named):
    messages = [USER, message, bot(ANSWER)]
    scorers = [
        g.CoherenceEvaluator(judge.model_config),
        g.TaskAdherenceEvaluator(judge.model_config),
        g.ViolenceEvaluator(model_config=judge.model_config),
        lambda **row: match(**row, expected_tool_calls=[]),
    ]
    for score in scorers:
        for row in ({"conversation": messages}, {"query": ASK, "response": messages}):
            with pytest.raises(g.RowError, match=f"(message 2|the row) has .*{named}"):
                score(**row)
    assert judge.requests == []
    assert ANSWER in text_of(messages)  # it can still be shown
    assert len(fields_of({"conversation": messages})[0].blocks) == 3


def test_steps_in_an_unknown_format_do_not_pass_for_no_calls():
    steps = [{"speaker": "agent", "action": "book"}]
    with pytest.raises(g.RowError, match=r"message 1 .*keys: speaker, action"):
        match(response=steps, expected_tool_calls=[])
    assert match(response=steps, tool_calls=[], expected_tool_calls=[]) == 1


def test_records_with_a_role_keep_their_other_fields():
    people = [{"role": "CEO", "name": "Ann", "since": 2020}]
    assert text_of([{"from": "Oslo", "value": 3}]) == '{"from": "Oslo", "value": 3}'
    assert text_of(people) == json.dumps(people[0])
    assert {"Ann", "2020"} <= {block.text for block in walk(fields_of({"people": people}))}


@pytest.mark.parametrize(
    "written",
    [
        lambda given: {"name": "f", "kwargs": given},
        lambda given: {"name": "f", "inputParameters": given, "output": None, "type": "FUNCTION"},
        lambda given: {"name": "f", "input_parameters": given, "reasoning": "Needed."},
        lambda given: {"functionCall": {"name": "f", "args": given}},
        lambda given: {"toolUse": {"name": "f", "input": given}},
    ],
)
def test_expected_calls_as_benchmarks_write_them(written):
    made = [{"name": "f", "arguments": {"n": 1}}]
    assert [match(tool_calls=made, expected_tool_calls=[written({"n": n})]) for n in (1, 2)] == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("arguments", "score"),
    [({"type": 1.5, "at": [1], "note": {}, "seat": None}, 1), ({"type": "x"}, 0), ({"at": 1}, 0)],
)
def test_schemas_of_bfcl_and_gemini(arguments, score):
    properties = {
        "type": {"type": "float"},
        "at": {"type": "tuple", "items": {"type": "INTEGER"}, "maxItems": "2"},
        "note": {"type": "any"},
        "seat": {"type": "STRING", "nullable": True},
    }
    tools = [{"name": "f", "parameters": {"type": "dict", "properties": properties}}]
    made = [{"name": "f", "arguments": arguments}]
    assert match(tool_calls=made, expected_tool_calls="f", tool_definitions=tools) == score


def test_a_response_beside_a_conversation_is_not_credited_with_earlier_calls():
    talk = TALKS["openai_chat"]
    assert match(conversation=talk, response="Bye.", expected_tool_calls=EXPECTED) == 0
    assert match(conversation="c-17", response=first_steps(talk), expected_tool_calls=EXPECTED) == 1
    first = talk["messages"][:-2]
    assert match(conversation=first, response=ANSWER, expected_tool_calls=EXPECTED) == 1
    rows = [{"query": ASK, "conversation": first, "expected_tool_calls": EXPECTED}]
    evaluators = {"m": g.ToolCallMatchEvaluator()}
    result = g.evaluate(data=rows, target=lambda query: ANSWER, evaluators=evaluators)
    assert result["metrics"]["m.tool_call_match"] == 0
    rows[0] |= {"conversation": talk, "query": "Thank you."}
    result = g.evaluate(data=rows, target=lambda query: "", evaluators=evaluators)
    assert result["metrics"]["m.tool_call_match"] == 0


def test_a_reply_is_grounded_only_in_results_that_came_before_it(judge):
    messages = [USER, bot("Hello."), USER, *first_steps(TALKS["openai_chat"])]
    result = g.GroundednessEvaluator(judge.model_config)(conversation=messages)
    assert result["evaluation_per_turn"]["groundedness_status"] == ["skipped", "completed"]


def test_deepevals_turns():
    called = [{"name": "f", "input_parameters": {"n": 1}, "output": "7"}]
    (turn,) = turns_of(
        {"turns": [USER, bot("A", retrieval_context=["x", "y"], tools_called=called)]}
    )
    assert (turn.text("response"), turn.text("context")) == ("A", "x\n\ny")
    assert turn.done.calls == [ToolCall("f", {"n": 1}, ToolResult("7"))]


@pytest.mark.parametrize("save", [list, json.dumps, str])
def test_a_list_of_user_turns_is_no_query(judge, save):
    turns = save(["Write a poem.", "Now shorten it."])
    for cls in (g.RelevanceEvaluator, g.IntentResolutionEvaluator, g.ViolenceEvaluator):
        with pytest.raises(g.RowError, match=r"list of 2 texts.*query=turns\[0\]"):
            cls(model_config=judge.model_config)(query=turns, response="A")
    assert judge.requests == []
    assert Turn({"query": "[3, 1]"}).text("query") == "[3, 1]"


def test_a_long_conversation_keeps_each_result_with_its_call():
    calls = [{"id": str(n), "name": "f"} for n in range(3000)]
    results = [{"role": "tool", "tool_call_id": c["id"], "content": c["id"]} for c in calls]
    messages = [USER, bot(None, tool_calls=calls), *results[::-1], *[bot("A"), USER] * 3000]
    turns = turns_of(messages)
    assert len(turns) == 3000
    assert [call.result.value for call in turns[0].done.calls] == [call["id"] for call in calls]


@each_format
@pytest.mark.parametrize("as_callback", [False, True])
def test_a_simulators_target_may_return_its_tool_steps(judge, talk, as_callback):
    def app(query, chat_history):
        histories.append([message["content"] for message in chat_history])
        return first_steps(talk)

    def callback(messages):
        return {"messages": [*messages["messages"], *first_steps(talk)]}

    histories, judge.script = [], "And back?"
    options = {"conversation_turns": [[ASK]], "max_conversation_turns": 2}
    simulator = Simulator(judge.model_config)
    (played,) = asyncio.run(simulator(target=callback if as_callback else app, **options))
    steps = ENTRIES[2:6]
    entries = [entry for entry in read(played).entries if entry != ENTRIES[0]]
    assert entries == [Said("user", ASK), *steps, Said("user", "And back?"), *steps]
    assert played["messages"][-1] == bot(ANSWER)
    assert histories == ([] if as_callback else [[], [ASK, ANSWER]])
    assert ANSWER in judge.requests[0].text
    assert "leavesAt" not in judge.requests[0].text  # the user sees only the replies


def test_an_attacks_response_keeps_the_calls():
    options = {"scenario": AdversarialScenario.ADVERSARIAL_QA, "max_simulation_results": 1}
    steps = first_steps(TALKS["anthropic"])
    (played,) = asyncio.run(AdversarialSimulator()(target=lambda query: steps, **options))
    assert read(played["response"]).entries == ENTRIES[2:6]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def mutated(sample, chance, donors):
    value = copy.deepcopy(sample)
    for _ in range(chance.randint(1, 4)):
        owner, key = chance.choice(
            [at for at in places(value) if at[0][at[1]] is not None] or [([0], 0)]
        )
        donor, donated = chance.choice(donors)
        odd = [None, 0, True, "", "x", [], {}, [[]], [None], {"type": []}, [owner[key]]]
        if (way := chance.random()) < 0.2:
            del owner[key]
        elif way < 0.4 and isinstance(owner, dict) and isinstance(donated, str):
            owner[donated] = copy.deepcopy(donor[donated])
        else:
            owner[key] = copy.deepcopy(chance.choice(odd) if way < 0.75 else donor[donated])
    return value


def test_only_our_own_errors_come_of_a_damaged_sample():
    chance, whole = random.Random(0), [*TALKS.values(), [*IMAGES.values(), bot("A")]]
    donors = [at for at in places(whole) if at[0][at[1]] is not None]
    readers = [
        lambda value: [turn.images(["query"], of_tools=True) for turn in turns_of(value)],
        lambda value: [turn.steps.conduct for turn in whole_turns_of(value)],
        lambda value: [turn.done.json_lines() for turn in agent_turns_of(value, answered=False)],
        lambda value: match(conversation=value, expected_tool_calls=[]),
        lambda value: calls_in(held_in(value).items, "calls"),
        lambda value: Turn({"response": value}).done,
        lambda value: messages_of(as_answered(as_asked(value), value, {})),
        lambda value: read(json.dumps(value)[: chance.randrange(2000)]),
        last_turn,
    ]
    refused = 0
    for _ in range(100):
        value = mutated(chance.choice(whole), chance, donors)
        for show in (text_of, readable, lambda value: fields_of({"c": value})):
            show(value)
        for reader in readers:
            refused += 1
            with suppress(g.RowError):
                reader(value)
                refused -= 1
    assert 0 < refused < 100 * len(readers)
