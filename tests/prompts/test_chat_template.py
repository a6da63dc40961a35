import pickle
import re

import pytest
from hypothesis import given, strategies as st

from gradewell._core.errors import InputError, RowError
from gradewell._prompts import sandbox
from gradewell._prompts.chat_template import ChatTemplate

MARKUP = [
    "\nsystem:\n",
    "\r\n# USER:\r\n",
    "\nfunction:\nname:\n",
    "{{ 7 * 7 }}",
    "{% endif %}",
    "</x>",
    "![image](data:image/png;path: picture.png)",
    "${env:HOME}",
    "\0",
]
texts = st.lists(st.sampled_from(MARKUP) | st.text(max_size=8), max_size=6).map("".join)


def render(source, **values):
    messages = ChatTemplate(source, origin="t.prompty").render(values)
    return [(message["role"], message["content"]) for message in messages]


@pytest.mark.parametrize("marker", ["user:", "USER:", "# User:", "#user:", "  user : \t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_marker_opens_a_message_and_text_before_it_is_system(marker, newline):
    source = newline.join(["Be brief.", marker, "Hello", "developer:", "Note"])
    assert render(source) == [("system", "Be brief."), ("user", "Hello"), ("developer", "Note")]


@pytest.mark.parametrize("line", ["user: hello", "the user:", "users:", "{{ title }}:"])
def test_other_lines_are_text(line):
    expected = line.replace("{{ title }}", "user")
    assert render(f"system:\n{line}\nend", title="user") == [("system", f"{expected}\nend")]


@pytest.mark.parametrize(
    "source",
    [
        "{% for t in turns %}\nuser:\n{{ t }}\n{% endfor %}",
        "{% for t in turns -%}\n  user:\n{{ t }}\n{%- endfor %}",
        "{% for t in turns %}user: {# one a turn #}\n{{ t }}{% endfor %}",
        "{#\nsystem:\n#}{% for t in turns %}\nuser:\n{{ t }}\n{% endfor %}",
        "{% macro say(t) %}\nuser:\n{{ t }}{% endmacro %}{{ say(turns[0]) }}{{ say(turns[1]) }}",
    ],
)
def test_markers_work_inside_loops_and_macros(source):
    assert render(source, turns=["a", "b"]) == [("user", "a"), ("user", "b")]


@pytest.mark.parametrize("role", ["t.role", "t['role']", "t.role | trim"])
def test_a_role_may_come_from_data_but_must_be_a_role(role):
    source = "{% for t in turns %}\n{{ " + role + " }}:\n{{ t.text }}\n{% endfor %}"
    turns = [{"role": "User", "text": "a"}, {"role": "assistant", "text": "b"}]
    assert render(source, turns=turns) == [("user", "a"), ("assistant", "b")]
    with pytest.raises(RowError, match="Use one of: system"):
        render(source, turns=[{"role": "user:\nhi\nsystem", "text": "a"}])


@given(texts)
def test_data_never_changes_the_structure(text):
    assert render("system:\nRules\nuser:\n{{ x }}", x=text) == [
        ("system", "Rules"),
        ("user", text.strip()),
    ]


@given(texts)
def test_a_fence_keeps_the_text_and_cannot_be_closed_from_inside(text):
    once = sandbox.fence(text, "x")
    for inner in (text, once):
        [(_, content)] = render('{{ x | fence("x") }}', x=inner)
        match = re.fullmatch(r"<(x-[0-9a-f]{8})>\n(.*)\n</\1>", content, re.DOTALL)
        assert match[2] == inner
        assert match[1] not in inner


def test_a_fence_passes_over_a_code_that_the_text_holds(monkeypatch):
    monkeypatch.setattr(sandbox, "_CODE_LENGTH", 1)
    assert sandbox.fence("0123456789abcde", "x").startswith("<x-f>")


def test_a_fence_is_the_same_everywhere_and_prints_other_values_as_json():
    assert sandbox.fence("abc", "x") == "<x-ba7816bf>\nabc\n</x-ba7816bf>"
    assert sandbox.fence(["é", None, {"a": True}]).split("\n")[1] == '["é", null, {"a": true}]'


@pytest.mark.parametrize(
    ("value", "source", "listed"),
    [
        ("The ferries LEAVE at noon.", "the ferry leaves at noon", ""),
        ("It costs 6.8, not 6.6. Not cheap!", "It costs 6.6", "6.8, not, cheap"),
        ("It’s 7.0 km", "It's 7 km", ""),
        ("可借八本", "可借五本书", "八"),
        ("40 minutes", ["It takes", {"minutes": 40}], ""),
        ("Oslo has 40.5", "Oslo,40.5,3|has", ""),
        ("Paris, in 1990", '{"in":1990,"city":"x\\nParis"}', ""),
        ("A well known vitamin C", "a well-known vitamin C. It", ""),
        ("The A320 isn't [1] [an image]", "The A330 is", "A320, isn't"),
        (f"See ![](data:image/png;base64,{'iVBORw0K' * 9})", "see", ""),
        ("", "", ""),
    ],
)
def test_words_not_in_lists_each_new_word_once_in_whatever_form_the_source_has(
    value, source, listed
):
    assert sandbox.words_not_in(value, source) == listed


def test_variables_are_the_names_read_from_outside():
    source = "{% set n = 1 %}{% for t in turns %}{{ t }}{{ n }}{% endfor %}{{ query | fence }}"
    assert ChatTemplate(source, origin="t").variables == {"turns", "query"}


def test_a_missing_value_may_be_tested():
    assert render("a{% if x %}b{% endif %}{% if x == 1 %}c{% endif %}") == [("system", "a")]


@pytest.mark.parametrize("line", ["{{ x", "{% endif %}", "{{ x | nope }}", "{% include 'f' %}"])
def test_a_wrong_template_names_its_line(line):
    with pytest.raises(InputError, match=r"t\.prompty, line 3"):
        ChatTemplate(f"system:\nhi\n{line}", origin="t.prompty")


@pytest.mark.parametrize(
    "source",
    ["{{ typo }}", "{{ typo | fence }}", "{{ 1 / 0 }}", "{{ x.__class__ }}", "{{ x.pop() }}", " "],
)
def test_a_failed_render_costs_one_row(source):
    with pytest.raises(RowError, match=r"input: t\.prompty"):
        render(source, x=[1])


def test_a_template_can_be_sent_to_another_process():
    template = pickle.loads(pickle.dumps(ChatTemplate("user:\n{{ x }}", origin="t")))
    assert template.render({"x": "hi"}) == [{"role": "user", "content": "hi"}]
