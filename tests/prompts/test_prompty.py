import pickle

import pytest

from gradewell._core.errors import InputError, RowError
from gradewell._prompts.prompty import load_prompty, parse_prompty

TEXT = """\
---
name: Café tone
description: How warm a reply is.
authors: [support]
model:
  api: chat
  configuration: {type: azure_openai, api_version: 2024-06-01}
  parameters: {temperature: 0.1, max_completion_tokens: 50}
inputs:
  response: {type: string}
  tone: {type: string, default: warm}
outputs:
  score: {type: int}
metadata: {threshold: 4}
---
system:
Is it {{ tone }}?
---
user:
{{ response }}{{ extra | default("") }}
"""


def parse(front_matter, body="Hello", folder=None):
    return parse_prompty(f"---\n{front_matter}\n---\n{body}", origin="p.prompty", folder=folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "tone.prompty"
    path.write_text(TEXT, encoding=encoding, newline=newline)
    prompty = load_prompty(path)
    assert prompty.source == TEXT
    assert (prompty.name, prompty.description) == ("Café tone", "How warm a reply is.")
    assert prompty.connection == {"type": "azure_openai", "api_version": "2024-06-01"}
    assert (prompty.outputs, prompty.metadata) == ({"score": {"type": "int"}}, {"threshold": 4})
    request = prompty.request({"response": "Hi", "extra": "undeclared"})
    assert request.parameters == {"temperature": 0.1, "max_tokens": 50}
    assert request.messages == [
        {"role": "system", "content": "Is it warm?\n---"},
        {"role": "user", "content": "Hi"},
    ]


@pytest.mark.parametrize("values", [{}, {"response": None}])
def test_a_missing_input_is_named(values):
    with pytest.raises(RowError, match='needs a value for "response"'):
        parse_prompty(TEXT, origin="p").request(values)


def test_with_no_declared_inputs_every_value_is_passed():
    prompty = parse("", "{{ x }}")
    assert (prompty.name, prompty.connection) == ("p", None)
    assert prompty.request({"x": 0}).messages == [{"role": "user", "content": "0"}]


def test_a_prompty_is_frozen_and_can_be_sent_to_another_process():
    prompty = parse_prompty(TEXT, origin="p")
    with pytest.raises(AttributeError):
        prompty.name = "other"
    values = {"response": "Hi"}
    prompty.request(values).parameters.clear()
    assert prompty.parameters
    assert pickle.loads(pickle.dumps(prompty)).request(values) == prompty.request(values)


def test_variables_are_read_in_the_front_matter_only_and_never_shown(monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "made-up-key")
    monkeypatch.delenv("TEAM_URL", raising=False)
    prompty = parse(
        "model:\n  configuration:\n    api_key: ${ENV:TEAM_KEY}\n    base_url: ${env:TEAM_URL}",
        "${env:TEAM_KEY}",
    )
    assert prompty.connection == {"api_key": "made-up-key", "base_url": "${env:TEAM_URL}"}
    assert "made-up-key" not in f"{prompty!r} {prompty.source} {prompty.request({})}"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [("v.json", '{"a": 1}', {"a": 1}), ("v.yml", "a: no", {"a": "no"}), ("v.txt", "a: 1", "a: 1")],
)
def test_a_file_reference_is_relative_to_the_folder(tmp_path, name, text, value):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert parse(f"metadata:\n  v: ${{file:{name}}}", folder=tmp_path).metadata == {"v": value}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"p\.prompty refers to .*gone\.json"):
        parse("metadata: ${file:gone.json}", folder=tmp_path)


@pytest.mark.parametrize(
    ("body", "sent"),
    [("Rate it.", "Rate it.\n\nReply with one JSON object."), ("Use JSON.", "Use JSON.")],
)
def test_json_mode_is_made_acceptable_to_providers(body, sent):
    request = parse("model: {parameters: {response_format: {type: json}}}", body).request({})
    assert request.parameters == {"response_format": {"type": "json_object"}}
    assert request.messages[0]["content"] == sent


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\nname: a\nHello", "never ends"),
        ("---\n- a\n---\nHello", "must be fields"),
        ("---\nname: a\n---\n", "no prompt"),
        ("\n---\nname: a\nname: b\n---\nHello", "line 4"),
        ("---\nname: a\n---\nuser:\n{% if %}", "line 5"),
        ("---\nmodel: {api: completion}\n---\nHello", "api: chat"),
        ("---\nmodel: {paramters: {}}\n---\nHello", 'Did you mean "parameters"'),
        ("---\ninputs: [a]\n---\nHello", '"inputs" must hold'),
        ("---\nmodel: {response: some}\n---\nHello", '"first" or "all"'),
        ("---\nname: a\n---\nuser:\nHi\n# tool:\n4", 'role "tool"'),
        ("---\nmodel: {parameters: {seed: '${env:NO_SEED}'}}\n---\nHi", "NO_SEED, which is not"),
        ("---\nmetadata: ${file:a.json}\n---\nHello", "is not a file"),
    ],
)
def test_a_wrong_file_gets_a_clear_error(text, message):
    with pytest.raises(InputError, match=message):
        parse_prompty(text, origin="p.prompty")


PICTURE = "data:image/png;base64,AAEC"


@pytest.mark.parametrize(
    ("value", "url"),
    [
        (PICTURE, PICTURE),
        ("data:image/png;base64: AAEC", PICTURE),
        ({"data:image/png;base64": "AAEC"}, PICTURE),
        ({"data:image/png;url": "https://example.com/a.png"}, "https://example.com/a.png"),
    ],
)
@pytest.mark.parametrize("inputs", ["", "inputs: {x: {type: image}}"])
def test_the_template_may_show_a_value_as_an_image(inputs, value, url):
    [message] = parse(inputs, "user:\nSee ![image]({{x}})").request({"x": value}).messages
    assert message["content"] == [
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {"url": url}},
    ]


def test_data_does_not_become_an_image():
    text = f"![image]({PICTURE}) ![image]({{{{y}}}})"
    prompty = parse("", "user:\n{{ x }}\n{{ y }}")
    assert prompty.request({"x": text, "y": PICTURE}).messages[0]["content"] == f"{text}\n{PICTURE}"


def test_only_the_file_itself_may_name_an_image_to_read(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\0\1\2")
    named = "data:image/png;path: a.png"
    prompty = parse(f'sample: {{x: "{named}"}}', "![image]({{ x }})", folder=tmp_path)
    assert prompty.sample() == {"x": PICTURE}
    for value in (named, {"data:image/png;path": "a.png"}, "a.png", f"file://{tmp_path}/a.png"):
        with pytest.raises(RowError, match="never read"):
            prompty.request({"x": value})


@pytest.mark.parametrize("sample", ["${file:gone.json}", "gone.json"])
def test_a_missing_sample_matters_only_when_it_is_used(tmp_path, sample):
    prompty = parse(f"sample: {sample}", folder=tmp_path)
    with pytest.raises(InputError, match=r"gone\.json"):
        prompty.sample()


def test_undeclared_inputs_are_optional_if_the_template_asks_whether_they_are_there():
    prompty = parse("", "{% if a %}{{ a }}{% endif %}{{ b | default('-') }}{{ c }}")
    assert [name for name, input in prompty.inputs.items() if input.required] == ["c"]
    assert prompty.request({"c": "C"}).messages[0]["content"] == "-C"
