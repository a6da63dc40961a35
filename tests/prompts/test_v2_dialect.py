import json

import pytest
from hypothesis import given, settings, strategies as st

from gradewell._core.errors import InputError, RowError
from gradewell._prompts.prompty import parse_prompty

THREADED = "inputs: [{name: talk, kind: thread}]", "system:\nRules\n{{ talk }}\nuser:\n{{ x }}"


def parse(front_matter, body="Hello", folder=None):
    return parse_prompty(f"---\n{front_matter}\n---\n{body}", origin="p.prompty", folder=folder)


@pytest.mark.parametrize("top", ["", "+++\nname: a\n+++\n", "---\nmodel: small\nnovel: 1\n---\n"])
def test_front_matter_is_optional_and_unknown_fields_pass(top):
    prompty = parse_prompty(top + "user:\n![image]({{ x }})", origin="p")
    assert prompty.dialect == "v2"
    assert prompty.request({"x": "a"}).messages == [{"role": "user", "content": "![image](a)"}]


def test_the_model_is_read_by_the_names_of_the_api(monkeypatch):
    monkeypatch.setenv("TEAM_HEAT", "0.5")
    prompty = parse(
        """model:
  id: small
  provider: azure
  connection:
    kind: key
    endpoint: ${env:TEAM_URL:http://127.0.0.1:9/x}
  options:
    temperature: ${env:TEAM_HEAT:1}
    maxOutputTokens: 9
    stopSequences: [END]
    additionalProperties: {logprobs: true, temperature: 2}"""
    )
    assert prompty.connection == {
        "type": "azure_openai",
        "model": "small",
        "azure_endpoint": "http://127.0.0.1:9/x",
    }
    assert prompty.parameters == {
        "temperature": 0.5,
        "max_tokens": 9,
        "stop": ["END"],
        "logprobs": True,
    }


@pytest.mark.parametrize(
    "inputs",
    [
        "[{name: a, kind: string}, {name: n, kind: integer, default: 3}]",
        "{a: {kind: string}, n: 3}",
        "{properties: [{name: a}, {name: n, default: 3}]}",
    ],
)
def test_inputs_are_a_list_or_a_map(inputs):
    prompty = parse(f"model: small\ninputs: {inputs}", "{{ a }}{{ n }}")
    assert prompty.request({"a": "x"}).messages[0]["content"] == "x3"
    with pytest.raises(RowError, match='value for "a"'):
        prompty.request({})


def test_outputs_become_a_strict_schema():
    prompty = parse(
        """outputs:
  - {name: mood, kind: string, enumValues: [up, down]}
  - name: parts
    kind: array
    required: true
    items: {kind: object, properties: {size: {kind: float, required: true}}}"""
    )
    closed = {"type": "object", "additionalProperties": False}
    part = closed | {"properties": {"size": {"type": "number"}}, "required": ["size"]}
    sent = prompty.parameters["response_format"]["json_schema"]
    assert sent["strict"] is True
    assert sent["schema"] == closed | {
        "required": ["mood", "parts"],
        "properties": {
            "mood": {"type": ["string", "null"], "enum": ["up", "down", None]},
            "parts": {"type": "array", "items": part},
        },
    }


def test_a_file_reference_stays_in_the_folder(tmp_path):
    folder = tmp_path / "prompts"
    folder.mkdir()
    for place in (folder, tmp_path):
        (place / "v.txt").write_text("v", encoding="utf-8")
    assert parse("model: m\ndescription: ${file:v.txt}", folder=folder).description == "v"
    for path in ("../v.txt", tmp_path / "v.txt"):
        with pytest.raises(InputError, match="outside its folder"):
            parse(f"model: m\ndescription: ${{file:{path}}}", folder=folder)


def test_a_marker_may_name_the_speaker():
    prompty = parse("model: m", 'user[id=7, name="Desk, 2"]:\nHi')
    assert prompty.request({}).messages == [{"role": "user", "name": "Desk, 2", "content": "Hi"}]


def test_an_input_may_be_an_image():
    prompty = parse("inputs: {x: {kind: image}}", "user:\n{{ x }}")
    url = "https://example.com/a.png"
    [message] = prompty.request({"x": url}).messages
    assert message["content"] == [{"type": "image_url", "image_url": {"url": url}}]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["\nuser[name=x]:\n", "\nsystem:\n", "é", "{{ talk }}"])))
def test_a_thread_brings_its_messages_and_text_brings_none(pieces):
    text = "".join(["-", *pieces, "-"])
    talk = [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes"}]
    for form in (talk, {"messages": talk}, json.dumps(talk)):
        assert parse(*THREADED).request({"talk": form, "x": text}).messages == [
            {"role": "system", "content": "Rules"},
            *talk,
            {"role": "user", "content": text},
        ]


def test_a_thread_may_be_absent_but_not_malformed():
    assert len(parse(*THREADED).request({"x": "Hi"}).messages) == 2
    for talk, message in [("Hi", "a thread must look like"), ([{"role": "boss"}], "Use one of")]:
        with pytest.raises(RowError, match=message):
            parse(*THREADED).request({"talk": talk, "x": "Hi"})


@pytest.mark.parametrize(
    ("front_matter", "named"),
    [
        ("model: {apiType: embedding}", '"embedding" is not supported'),
        ("model: {options: {topp: 1}}", '"model.options" has an unknown field "topp"'),
        ("model: {api: chat, options: {}}", '"model" has an unknown field "options"'),
        ("template: liquid", '"liquid" is not supported'),
        ("template: {format: {kind: liquid}}", '"liquid" is not supported'),
        ("tools: [{name: clock}]", '"tools" is not supported'),
        ("inputs: [{name: x, kind: audio}]", '"audio", which is not supported'),
        ("inputs: [{name: x}, {name: x}]", "the same name"),
        ("outputs: [{name: x, kind: union}]", '"union", which is not supported'),
    ],
)
def test_what_is_not_supported_is_refused_by_name(front_matter, named):
    with pytest.raises(InputError, match=named):
        parse(front_matter)
