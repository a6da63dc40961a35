"""What graders see of a model's whole reply."""

import pytest
from openai.types.responses import Response

from gradewell import evaluate

CALL = {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"}
THOUGHT = {"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": "Rome?"}]}


def said(*texts):
    parts = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    return {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": parts,
    }


def response(*output):
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return Response(id="r", created_at=1, model="m", object="response", output=output, **settings)


def equals(path, reference):
    template = "{{" + path + "}}"
    return {"type": "string_check", "operation": "eq", "input": template, "reference": reference}


def scores(row, *graders, **options):
    named = {f"g{number}": each for number, each in enumerate(graders)}
    (found,) = evaluate(data=[row], evaluators=named, **options)["rows"]
    return [found.get(f"outputs.{name}.score") for name in named]


@pytest.mark.parametrize("place", ["sample", "response", "target"])
def test_a_responses_object_is_graded_by_its_text_and_calls(place):
    reply = response(THOUGHT, said("Pa", "r"), CALL, said("is"))
    assert reply.output_text == "Paris"
    graders = [equals("sample.output_text", "Paris")]
    if place != "response":
        graders.append(equals("sample.output_tools[0].function.name", "find"))
    if place == "target":
        graders.append(equals("item.response", "Paris"))
        found = scores({"query": "?"}, *graders, target=lambda query: reply)
    else:
        found = scores({place: reply.model_dump()}, *graders)
    assert found == [1] * len(graders)


@pytest.mark.parametrize("output", [(), (THOUGHT,)])
def test_a_responses_object_without_text_is_an_empty_answer(output):
    differs = equals("sample.output_text", "Rome") | {"operation": "ne"}
    assert scores({"sample": response(*output).model_dump()}, differs) == [0]


def test_an_applications_own_list_is_still_graded_as_json():
    row = {"sample": {"output": [{"type": "message", "to": "Ann"}]}}
    assert scores(row, equals("sample.output_json[0].to", "Ann")) == [1]


@pytest.mark.parametrize(
    ("row", "target"),
    [
        ({"response": "Paris"}, None),
        ({"sample": {"output_text": "Paris"}}, None),
        ({"sample": {"choices": [{"message": {"content": "Paris"}}]}}, None),
        ({"sample": response(said("Paris")).model_dump()}, None),
        ({"query": "?"}, lambda query: "Paris"),
        ({"query": "?"}, lambda query: {"choices": [{"message": {"content": "Paris"}}]}),
    ],
)
def test_every_sample_has_choices(row, target):
    grader = equals("sample.choices[0].message.content", "Paris")
    assert scores(row, grader, target=target) == [1]
