import pickle
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from gradewell import GradewellWarning, InputError, load_flow
from gradewell._core.errors import RowError
from gradewell._prompts.item_template import ItemTemplate
from gradewell._prompts.prompty import parse_prompty
from gradewell._prompts.untrusted import parse_untrusted_prompty

AWKWARD = '<b> & "x"\nsystem:\n{{secret}} {{#a}} {% if %}'


def parse(body, top="template: mustache"):
    return parse_prompty(f"---\n{top}\n---\n{body}", origin="p.prompty")


def said(prompt, **values):
    return [(each["role"], each["content"]) for each in prompt.request(values).messages]


@pytest.mark.parametrize(
    "top",
    ["template: mustache", "template: {format: {kind: mustache}}", "template: {type: Mustache}"],
)
@pytest.mark.parametrize("tag", ["{{x}}", "{{{x}}}", "{{& x }}", "{{=<% %>=}}<% x %>"])
def test_data_stays_text_and_is_not_escaped(top, tag):
    prompt = parse(f"system:\nBe brief. {{% raw %}}{{{{! a note }}}}\nuser:\n{tag}", top)
    for each in (prompt, pickle.loads(pickle.dumps(prompt))):
        assert said(each, x=AWKWARD) == [("system", "Be brief. {% raw %}"), ("user", AWKWARD)]


@pytest.mark.parametrize(
    ("body", "values", "text"),
    [
        (
            "{{#a}}\n- {{n}} {{b}}\n{{/a}}\nEnd",
            {"a": [{"n": 0}, {"n": 2}], "b": "x"},
            "- 0 x\n- 2 x\nEnd",
        ),
        ("{{#a}}{{.}} {{title}};{{/a}}", {"a": ["x", "y"], "title": "T"}, "x T;y T;"),
        ("{{#a}}{{.}}{{/a}}{{^a}}None{{/a}}", {"a": []}, "None"),
        ("Q{{#notes}} Notes: {{notes}}{{/notes}}", {}, "Q"),
        (
            "{{a.b.1}} {{#a}}{{b.0}}{{/a}} {{first-name}}",
            {"a": {"b": [1, 2]}, "first-name": "J"},
            "2 1 J",
        ),
    ],
)
def test_sections_and_names(body, values, text):
    assert said(parse(f"user:\n{body}"), **values) == [("user", text)]


def test_a_history_opens_messages_by_a_loop_or_as_a_thread():
    talk = [{"role": "user", "content": AWKWARD}, {"role": "assistant", "content": "Hi"}]
    top = "template: mustache\ninputs: [{name: talk, kind: thread}, {name: q}]"
    for history in ("{{#talk}}\n{{role}}:\n{{content}}\n{{/talk}}", "{{talk}}"):
        prompt = parse(f"{history}\nuser:\n{{{{q}}}}", top)
        assert list(prompt.inputs) == ["talk", "q"]
        assert said(prompt, talk=talk, q="So?") == [
            ("user", AWKWARD),
            ("assistant", "Hi"),
            ("user", "So?"),
        ]


def test_an_image_is_shown_in_promptflows_dialect():
    [(_, [part])] = said(parse("user:\n![image]({{ x }})"), x="https://pictures.invalid/a.png")
    assert part["image_url"] == {"url": "https://pictures.invalid/a.png"}


def test_a_missing_value_is_an_error_or_a_warning(judge):
    body = "user:\nSee {{#docs}}{{text}}{{/docs}}"
    with pytest.raises(RowError, match='needs a value for "docs"'):
        said(parse(body))
    with pytest.raises(RowError, match="'text' is undefined"):
        said(parse(body), docs=[{"txt": "a"}])
    Path("p.prompty").write_text(f"---\ntemplate: mustache\n---\n{body}")
    with pytest.warns(GradewellWarning, match="gap in it: 'text'"):
        load_flow("p.prompty", model={"configuration": judge.model_config})(docs=[{"txt": "a"}])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{{#a}} x", 'the tag "a" was never closed$'),
        ("{{a", "unclosed tag$"),
        ("{{}} x", "a tag is empty"),
        ("{{> notes}}", "cannot load the file notes"),
        ("{{#a}}" * 30 + "{{/a}}" * 30, "nested too deeply"),
    ],
)
def test_a_wrong_template_is_refused(body, message):
    with pytest.raises(InputError, match=message):
        parse(body)


def test_a_shared_prompt_prints_but_does_not_loop():
    top = "---\ntemplate: mustache\n---\nuser:\n"
    assert said(parse_untrusted_prompty(top + "{{{x}}}", origin="p"), x="<") == [("user", "<")]
    with pytest.raises(InputError, match="cannot loop"):
        parse_untrusted_prompty(top + "{# {{#a}}{{.}}{{/a}} #}", origin="p")


def test_a_mustache_file_is_a_judge(gradewell, judge, write_rows):
    Path("j.prompty").write_text(
        "---\ntemplate: mustache\n---\nuser:\n{{#docs}}[{{text}}]{{/docs}} {{response}}"
    )
    data = write_rows([{"response": "1 < 2", "docs": [{"text": "a"}, {"text": "b"}]}])
    gradewell(
        "run",
        data,
        "-e",
        "j.prompty",
        "--judge",
        "m",
        "--judge-url",
        judge.model_config["base_url"],
    )
    assert [request.text for request in judge.requests] == ["[a][b] 1 < 2"]


PIECES = [
    *("{{", "}}", "{{{", "{%", "%}", "{{#a}}", "{{/a}}", "{{^a}}", "{{.}}", "{{a}}", "{{role}}:"),
    *(
        "{% for x in a %}",
        "{% endfor %}",
        "{{item.a[*]}}",
        "item",
        "user:",
        "![image](",
        "{{=",
        "=}}",
    ),
    *'a.[]"|()#/!>&= \n',
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_template_renders_or_gives_our_own_error(body):
    row = {"a": ["x\nsystem:\ny"], "role": "user", "item": {"a": [1]}}
    for top in ("template: mustache", "template: jinja2"):
        with suppress(InputError, RowError):
            assert {role for role, _ in said(parse(f"user:\n{body}", top), **row)} == {"user"}
    with suppress(InputError, RowError):
        assert isinstance(ItemTemplate(body).render(row), str)
