import json
import sys
import types
import warnings

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from typer.testing import CliRunner

from gradewell import evaluate, load_flow
from gradewell._cli.commands import app
from gradewell._core.errors import GradewellWarning, InputError, RowError
from gradewell._evaluators.custom import FlowEvaluator
from gradewell._evaluators.entries import BuildContext, build_evaluator, parse_entry
from gradewell._flows.loaded import unwrapped
from gradewell._models.connection import resolve_connection
from gradewell.testing import ScriptedJudge


def node(name, inputs=None, path=None, **fields):
    kind = fields.pop("type", "python")
    path = path or f"{name}.{'py' if kind == 'python' else 'jinja2'}"
    source = {"type": "code", "path": path}
    return {"name": name, "type": kind, "source": source, "inputs": inputs or {}, **fields}


def llm(name="chat", path=None, **inputs):
    return node(name, inputs, path, type="llm", connection="main", api="chat")


def dag(*nodes, inputs=None, outputs=None, **fields):
    outputs = outputs or {"out": f"${{{nodes[-1]['name']}.output}}"}
    return {
        "inputs": {"x": {"type": "string"}} if inputs is None else inputs,
        "outputs": {key: {"reference": reference} for key, reference in outputs.items()},
        "nodes": list(nodes),
        **fields,
    }


def tool(parameters, body, top=""):
    return f"from promptflow.core import tool\n{top}\n@tool\ndef run({parameters}):\n    {body}\n"


X = {"x": "${inputs.x}"}
ECHO = tool("x", "return x")
CHAT = {"chat.jinja2": "# system:\nBe brief.\n# user:\n{{x}}"}


def test_nodes_run_in_the_order_of_their_references(write_flow):
    last = node("last", {"a": "${first.output.a.b}", "n": "2", "text": "${inputs.x}!"})
    files = {
        "first.py": tool("x", "return {'a': {'b': x}}"),
        "last.py": tool("a, n: int, text", "return a * n + text"),
    }
    folder = write_flow(
        dag(last, node("first", {"x": "${flow.x}"}), outputs={"o": "${last}"}), files
    )
    assert load_flow(folder)(x="ab") == {"o": "abab${inputs.x}!"}


def test_independent_nodes_run_side_by_side(write_flow):
    files = {
        "meet.py": tool("", "return GATE.wait(30)", "import threading\nGATE = threading.Barrier(2)")
    }
    nodes = node("a", path="meet.py"), node("b", path="meet.py")
    folder = write_flow(dag(*nodes, outputs={"a": "${a.output}", "b": "${b.output}"}), files)
    assert set(load_flow(folder)(x="").values()) == {0, 1}


@pytest.mark.parametrize(
    ("x", "expected"),
    [("go", {"out": ["go", "go"], "end": "go"}), ("no", {"out": [None, "default"], "end": None})],
)
def test_skipping_spreads_and_leaves_defaults(write_flow, x, expected):
    nodes = (
        node("gate", X, "echo.py"),
        node("branch", X, "echo.py", activate={"when": "${gate.output}", "is": "go"}),
        node("after", {"x": "${branch.output}"}, "strict.py"),
        node("join", {"gate": "${gate}", "a": "${branch.output}", "b": "${after.output}"}),
    )
    files = {
        "echo.py": ECHO,
        "strict.py": tool("x", "return x.lower()"),
        "join.py": tool("gate, a, b='default'", "return [a, b]"),
    }
    folder = write_flow(dag(*nodes, outputs={"out": "${join}", "end": "${after}"}), files)
    assert load_flow(folder)(x=x) == expected


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("int", "3.0", 3),
        ("int", "9007199254740993", 9007199254740993),
        ("double", " 0.5", 0.5),
        ("bool", "FALSE", False),
        ("list", '["a"]', ["a"]),
        ("object", '{"a": 1}', {"a": 1}),
        ("string", 7, "7"),
    ],
)
def test_inputs_take_their_declared_types(write_flow, kind, cell, value):
    folder = write_flow(dag(node("echo", X), inputs={"x": {"type": kind}}), {"echo.py": ECHO})
    assert repr(load_flow(folder)(x=cell)["out"]) == repr(value)


@pytest.mark.parametrize(("kind", "cell"), [("int", "2.5"), ("bool", "maybe"), ("list", "a, b")])
def test_a_cell_of_another_type_fails_its_row(write_flow, kind, cell):
    folder = write_flow(dag(node("echo", X), inputs={"x": {"type": kind}}), {"echo.py": ECHO})
    with pytest.raises(RowError, match="x must be"):
        load_flow(folder)(x=cell)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("a", {"x": "${b}"}), node("b", {"x": "${a}"})], "cycle: a -> b -> a"),
        ([node("echo", {"x": "${ecko.output}"})], 'no node "ecko". Did you mean "echo"'),
        ([node("echo", {"x": "${inputs.y}"})], 'no input "y"'),
        ([node("echo", X), node("echo", X)], 'two nodes are named "echo"'),
        ([node("see", type="custom_llm")], 'node "see" has the type custom_llm'),
        ([node("e", source={"type": "package", "tool": "a.b"})], '"e" is the package tool a.b'),
        ([node("echo")], 'node "echo": run.. needs "x"'),
        ([node("gone", X)], 'node "gone": there is no file gone.py'),
        ([node("echo", X, aggregation=True), node("b", {"x": "${echo}"})], "use the aggregation"),
        ([llm(temperature="warm")], 'node "chat": temperature must be a number'),
        ([llm()], 'the connection "main" is not set up'),
    ],
)
def test_a_flow_that_cannot_run_is_refused_by_name(write_flow, nodes, message):
    with pytest.raises(InputError, match=message):
        load_flow(write_flow(dag(*nodes), {"echo.py": ECHO, **CHAT}))


def test_an_error_names_its_node_and_costs_one_row(write_flow):
    files = {"divide.py": tool("x", "return 1 / int(x)"), "echo.py": ECHO}
    flow = load_flow(write_flow(dag(node("divide", X), node("echo", {"x": "${divide}"})), files))
    with pytest.raises(RowError, match=r'^exception: node "divide": ZeroDiv.*divide.py, line 5'):
        flow(x="0")
    with pytest.warns(GradewellWarning, match="failed on 1 of 2 rows.*ZeroDivisionError"):
        result = evaluate(data=[{"x": "0"}, {"x": "2"}], target=flow)
    assert result["rows"][1]["outputs.out"] == 0.5


def test_flows_keep_their_modules_and_stand_ins_to_themselves(write_flow, monkeypatch):
    installed = types.ModuleType("promptflow")
    monkeypatch.setitem(sys.modules, "promptflow", installed)
    body = (
        "import promptflow.tracing, lib.words; from helper import NAME; return NAME + lib.words.END"
    )
    flows = []
    for name in "ab":
        files = {
            "n.py": tool("", body),
            "helper.py": f"NAME = {name!r}",
            "lib/words.py": "END = '!'",
        }
        flows.append(load_flow(write_flow(dag(node("n"), inputs={}), files, name)))
    assert [flow()["out"] for flow in flows] == ["a!", "b!"]
    assert sys.modules["promptflow"] is installed
    assert not {"helper", "lib", "promptflow.core", "promptflow.tracing"} & sys.modules.keys()


def test_included_files_are_as_if_in_the_folder(write_flow):
    body = "return open('word.txt').read() + Path(__file__).with_name('word.txt').read_text()"
    files = {"../common/n.py": tool("", body, "from pathlib import Path"), "word.txt": "ho"}
    folder = write_flow(dag(node("n"), inputs={}, additional_includes=["../common/n.py"]), files)
    before = load_flow(folder)
    assert before() == {"out": "hoho"}
    (folder / "result.json").write_text("{}")
    assert load_flow(folder).config == before.config
    (folder / "../common/n.py").write_text(tool("", "yield 'a'; yield 'b'"))
    assert load_flow(folder).config != before.config
    assert load_flow(folder)() == {"out": "ab"}


def test_variants_choose_a_node(write_flow, judge):
    variants = {
        "variant_0": {"node": llm(temperature="0.1", stop="", **X)},
        "variant_1": {"node": llm(temperature=1, max_tokens="9", **X)},
    }
    offered = {"chat": {"default_variant_id": "variant_0", "variants": variants}}
    folder = write_flow(dag({"name": "chat", "use_variants": True}, node_variants=offered), CHAT)
    flows = [
        load_flow(folder, variant=variant, connections={"main": judge.model_config})
        for variant in (None, "${chat.variant_1}", ["chat.variant_1"])
    ]
    for flow in flows:
        flow(x="hi")
    assert [request.body["temperature"] for request in judge.requests] == [0.1, 1, 1]
    assert "stop" not in judge.requests[0].body
    assert flows[0].config != flows[1].config == flows[2].config
    assert unwrapped(flows[0]).variants == {"chat": ["variant_0", "variant_1"]}
    with pytest.raises(InputError, match='no variant "variant_9"'):
        load_flow(folder, variant="chat.variant_9")


def test_data_never_opens_a_message(write_flow, judge):
    nodes = node("prompt", X, type="prompt"), llm(text="${prompt.output}")
    files = {"prompt.jinja2": CHAT["chat.jinja2"], "chat.jinja2": "{{text}}"}
    folder = write_flow(dag(*nodes, outputs={"prompt": "${prompt.output}"}), files)
    flow = load_flow(folder, model={"configuration": judge.model_config})
    lines = st.sampled_from(["# system:", "user:", "assistant:", "{{x}}", "${inputs.x}", "hi"])

    @settings(
        derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.lists(lines, min_size=1).map("\n".join))
    def check(text):
        assert flow(x=text) == {"prompt": f"# system:\nBe brief.\n# user:\n{text}"}
        assert judge.requests[-1].body["messages"] == [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": text},
        ]

    check()


@pytest.mark.parametrize(
    ("api", "contents"),
    [("chat", ["Be brief.", "hi"]), ("completion", ["# system:\nBe brief.\n# user:\nhi"])],
)
def test_an_input_named_prompt_replaces_the_template(write_flow, judge, api, contents):
    nodes = node("p", X, "chat.jinja2", type="prompt"), llm(prompt="${p.output}") | {"api": api}
    load_flow(write_flow(dag(*nodes), CHAT), model=judge.model_config)(x="hi")
    assert [each["content"] for each in judge.requests[0].body["messages"]] == contents


def test_chat_history_comes_in_either_form(write_flow, judge):
    inputs = {"x": {"type": "string", "is_chat_input": True}, "chat_history": {"type": "list"}}
    definition = dag(llm(history="${inputs.chat_history}", **X), inputs=inputs)
    definition["outputs"]["out"]["is_chat_output"] = True
    template = (
        "{% for turn in history %}\nuser:\n{{turn.inputs.x}}\nassistant:\n{{turn.outputs.out}}\n"
        "{% endfor %}\nuser:\n{{x}}"
    )
    flow = load_flow(write_flow(definition, {"chat.jinja2": template}), model=judge.model_config)
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    flow(x="c", chat_history=json.dumps([{"inputs": {"x": "a"}, "outputs": {"out": "b"}}]))
    flow(x="c", chat_history=messages)
    flow(x="c")
    assert [request.text for request in judge.requests] == ["a\nb\nc", "a\nb\nc", "c"]


def test_a_connection_is_given_then_named_then_the_judge(write_flow, judge, tmp_path):
    folder = write_flow(dag(llm(deployment_name="nodes", **X)), CHAT)
    toml = tmp_path / "gradewell.toml"
    toml.write_text(f'judge = "j"\n[connections.j]\nmodel = "judges"\nbase_url = "{judge.url}"\n')
    with pytest.warns(GradewellWarning, match='"main" is not set up'):
        load_flow(folder)(x="")
    toml.write_text(toml.read_text() + f'[connections.main]\nbase_url = "{judge.url}"\n')
    load_flow(folder)(x="")
    load_flow(folder, connections={"main": {"model": "given", "base_url": judge.url}})(x="")
    assert [request.body["model"] for request in judge.requests] == ["judges", "nodes", "given"]
    with pytest.raises(InputError, match='no connection "mian"'):
        load_flow(folder, connections={"mian": "j"})


def test_a_custom_connection_reaches_code_but_no_record(write_flow, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    (tmp_path / "gradewell.toml").write_text(
        '[connections.shop]\ntype = "custom"\nconfigs.region = "eu"\nsecrets_env.key = "SHOP_KEY"'
    )
    code = tool(
        "x, shop: CustomConnection",
        "return [shop.region, len(dict(shop)['key'])] if x else int(shop.secrets['key'])",
        "from promptflow.connections import CustomConnection",
    )
    flow = load_flow(write_flow(dag(node("n", {**X, "shop": "shop"})), {"n.py": code}))
    assert flow(x="ok") == {"out": ["eu", 7]}
    with pytest.raises(RowError, match=r"\[hidden\]") as caught:
        flow(x="")
    assert "hunter2" not in f"{caught.value.args} {flow.config} {unwrapped(flow).definition}"


def test_a_column_comes_before_a_default_and_a_default_is_pointed_out(write_flow):
    inputs = {"x": {"type": "string", "default": "sample"}, "y": {"type": "string"}}
    flow = load_flow(write_flow(dag(node("echo", X), inputs=inputs), {"echo.py": ECHO}))
    assert evaluate(data=[{"x": "own", "y": "y"}], target=flow)["rows"][0]["outputs.out"] == "own"
    with pytest.warns(GradewellWarning, match='got no "x"'):
        assert evaluate(data=[{"y": "y"}], target=flow)["rows"][0]["outputs.out"] == "sample"


@pytest.fixture
def evaluation_flow(write_flow):
    nodes = (
        llm(**X),
        node("parse", {"x": "${chat.output}"}),
        node("total", {"xs": "${inputs.x}", "rows": "${parse.output.hidden}"}, aggregation=True),
        node("report", {"total": "${total.output}"}, aggregation=True),
    )
    files = {
        "parse.py": tool("x", "return {'shown': int(x), 'hidden': 10 * int(x)}"),
        "total.py": tool("xs, rows", "return [''.join(xs), sum(rows)]"),
        "report.py": tool(
            "total", "from promptflow import log_metric; log_metric(total[0], total[1])"
        ),
        **CHAT,
    }
    return write_flow(dag(*nodes, outputs={"mark": "${parse.output.shown}"}), files)


def test_aggregation_sees_stored_successful_rows_across_a_resume(evaluation_flow, write_rows):
    replies = {"a": "1", "b": "oops", "c": "3"}
    data = write_rows([{"x": x} for x in replies])
    with ScriptedJudge(lambda request: replies[request.text[-1]]) as judge:
        flow = load_flow(evaluation_flow, connections={"main": judge.model_config})
        with pytest.warns(GradewellWarning, match="e failed on 1 of 3 rows"):
            first = evaluate(data=data, evaluators={"e": flow})
        assert (first["metrics"]["e.ac"], first["metrics"]["e.mark"]) == (40, 2)
        assert not [key for key in first["rows"][0] if "hidden" in key]
        with warnings.catch_warnings(action="ignore"):
            again = evaluate(resume=first.run_id, retry_errors=True)
        assert again["metrics"] == first["metrics"]
        assert len(judge.requests) == 3  # its replies are cached


def test_a_definition_builds_the_same_evaluator_without_the_judge(evaluation_flow, judge, tmp_path):
    context = BuildContext(tmp_path, lambda _: resolve_connection(judge.model_config))
    with pytest.warns(GradewellWarning, match='"main" is not set up'):
        built = build_evaluator(parse_entry("f", {"flow": "flow"}), context)
    rebuilt = build_evaluator(parse_entry("f", built.definition), BuildContext(tmp_path / "other"))
    assert rebuilt.fingerprint == built.fingerprint
    with_key = load_flow(evaluation_flow, model={**judge.model_config, "api_key": "hunter2"})
    assert FlowEvaluator(unwrapped(with_key)).definition is None
    assert "hunter2" not in str(with_key.config)


def test_a_gap_in_a_template_is_left_blank_with_a_warning(write_flow, judge):
    folder = write_flow(dag(llm(**X)), {"chat.jinja2": "# user:\n[{{ tone }}] {{ x }}"})
    with pytest.warns(GradewellWarning, match="gap.*tone"):
        load_flow(folder, model=judge.model_config)(x="Hello")
    assert judge.requests[0].text == "[] Hello"


def test_an_llm_node_shows_the_image_that_its_template_asks_for(write_flow, judge):
    folder = write_flow(dag(llm(**X)), {"chat.jinja2": "# user:\nWhat is it?\n![image]({{x}})"})
    load_flow(folder, model=judge.model_config)(x="data:image/png;base64,AAAA")
    _, image = judge.requests[0].body["messages"][0]["content"]
    assert image["image_url"] == {"url": "data:image/png;base64,AAAA"}


def test_a_strongly_typed_connection_is_a_custom_one(write_flow, tmp_path):
    settings = '[connections.search]\ntype = "custom"\nconfigs = { index = "manuals" }'
    (tmp_path / "gradewell.toml").write_text(settings, encoding="utf-8")
    top = (
        "from promptflow.connections import CustomStrongTypeConnection\n"
        "from promptflow.contracts.types import Secret\n"
        "class Search(CustomStrongTypeConnection):\n    key: Secret\n    index: str"
    )
    files = {"n.py": tool("search: Search", "return search.index", top)}
    folder = write_flow(dag(node("n", {"search": "search"}), inputs={}), files)
    assert load_flow(folder)() == {"out": "manuals"}


def test_a_flow_that_only_logs_metrics_is_not_said_to_give_no_numbers(write_flow, write_rows):
    total = node("total", {"words": "${n.output}"}, aggregation=True)
    files = {
        "n.py": ECHO,
        "total.py": tool(
            "words", "log_metric('rows', len(words))", "from promptflow import log_metric"
        ),
    }
    folder = write_flow(dag(total, node("n", X)), files)
    shown = (
        CliRunner().invoke(app, ["run", str(write_rows([{"x": "a"}])), "-e", str(folder)]).stdout
    )
    assert "flow.rows: 1" in shown
    assert "gave no numbers" not in shown
