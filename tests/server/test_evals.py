"""The Evals API, through the official client and one server on loopback."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import openai
import pytest

from gradewell.testing import Fault, ScriptedJudge
from gradewell.testing._judge import completion
from gradewell.testing._script import choice
from tests.stores import KINDS, empty_store

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

KEY = "not-a-real-key"
EXACT = {
    "type": "string_check",
    "name": "exact",
    "operation": "eq",
    "input": "{{sample.output_text}}",
    "reference": "{{item.truth}}",
}
JUDGED = {
    "type": "score_model",
    "name": "judged",
    "model": "scripted",
    "range": [1, 5],
    "input": [{"role": "user", "content": "Rate {{sample.output_text}}"}],
}
ASK = {"type": "template", "template": [{"role": "user", "content": "{{item.query}}"}]}


@pytest.fixture(scope="module", params=KINDS)
def location(request):
    """As `any_store`, but for the whole module, since a server is slow to start."""
    with empty_store(request.param) as location:
        yield location


@pytest.fixture(scope="module")
def server(tmp_path_factory, location):
    folder = tmp_path_factory.mktemp("evals")
    theirs = ("GRADEWELL_", "OPENAI_", "AZURE_", "OLLAMA_")
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(theirs) and not name.lower().endswith("_proxy")
    } | {"GRADEWELL_STORE": location}
    command, log = [sys.executable, "-m", "gradewell"], folder / "log"

    def cli(*arguments):
        return subprocess.run(
            [*command, *arguments], cwd=folder, env=variables, capture_output=True, text=True
        )

    with ScriptedJudge() as model, log.open("wb") as file:
        (folder / "gradewell.toml").write_text(
            f'judge = "team"\n[connections.team]\nbase_url = "{model.url}"\nmodel = "scripted"\n'
        )
        process = subprocess.Popen(
            [*command, "serve", "--port", "0"],
            cwd=folder,
            env=variables | {"GRADEWELL_API_KEY": KEY},
            stdout=file,
            stderr=file,
        )
        try:
            while not (found := re.search(r"at (http://\S+)\n", log.read_text("utf-8"))):
                assert process.poll() is None, log.read_text("utf-8")
                time.sleep(0.05)
            yield SimpleNamespace(url=found[1], model=model, cli=cli)
        finally:
            process.terminate()
            process.wait(30)


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0) as client:
        yield client


def new_eval(client, *criteria, schema=None):
    config = {"type": "custom", "item_schema": schema or {"type": "object"}}
    return client.evals.create(data_source_config=config, testing_criteria=list(criteria))


def inline(rows, kind="jsonl", **more):
    return {"type": kind, "source": {"type": "file_content", "content": rows}, **more}


def answered(*pairs):
    return [{"item": {"truth": truth}, "sample": {"output_text": text}} for text, truth in pairs]


def again(client, run):
    return client.evals.runs.retrieve(run.id, eval_id=run.eval_id)


def finished(client, made, data_source):
    run = client.evals.runs.create(made.id, data_source=data_source)
    deadline = time.monotonic() + 60
    while run.status in ("queued", "in_progress"):
        assert time.monotonic() < deadline
        time.sleep(0.03)
        run = again(client, run)
    return run


def items_of(client, run, **query):
    return list(client.evals.runs.output_items.list(run.id, eval_id=run.eval_id, **query))


def counts(run):
    found = run.result_counts
    return found.total, found.passed, found.failed, found.errored


def test_the_conformance_check_passes_without_a_key(shared, any_store, serve):
    tool = shared / "tools" / "evals_api_check.py"
    command = [sys.executable, tool, f"{serve().url}/v1", "unused"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_prefix_serves_the_same_evals_and_needs_the_key(server, client):
    made = new_eval(client, EXACT)

    def clients(key):
        for prefix in ("/v1", "/openai/v1", "/api/projects/mine/openai/v1"):
            yield openai.OpenAI(base_url=server.url + prefix, api_key=key)
        yield openai.AzureOpenAI(azure_endpoint=server.url, api_key=key, api_version="preview")

    for right, wrong in zip(clients(KEY), clients("wrong"), strict=True):
        with right, wrong:
            assert counts(finished(right, made, inline(answered(("a", "a"))))) == (1, 1, 0, 0)
            with pytest.raises(openai.AuthenticationError):
                wrong.evals.retrieve(made.id)
    paths = client.get(f"{server.url}/openapi.json", cast_to=object)["paths"]
    assert [path for path in paths if path.endswith("/evals")] == ["/v1/evals"]


def test_a_failure_is_no_score_and_a_retry_shows(server, client):
    broken = Fault.error(400, "No such luck.")
    server.model.script = lambda request: broken if "mend me" in request.text else 5
    made = new_eval(client, EXACT, JUDGED)
    run = finished(client, made, inline(answered(("a", "a"), ("b", "c"), ("mend me", "mend me"))))
    assert counts(run) == (3, 1, 1, 1)
    assert [(c.passed, c.failed, c.errored) for c in run.per_testing_criteria_results] == [
        (2, 1, 0),
        (2, 0, 1),
    ]
    assert [(u.model_name, u.invocation_count) for u in run.per_model_usage] == [("scripted", 2)]
    (item,) = items_of(client, run, status="error")
    result = item.results[1]
    assert (item.status, result.status, result.score) == ("error", "error", None)
    assert "No such luck" in result.reason
    keys = {tuple(r.to_dict()) for each in items_of(client, run) for r in each.results}
    assert len(keys) == 1

    server.model.script = 5
    assert server.cli("resume", run.id, "--retry-errors").returncode == 0
    assert counts(again(client, run)) == (3, 2, 1, 0)
    assert [each.datasource_item_id for each in items_of(client, run, status="pass")] == [0, 2]


def test_a_run_that_is_going_shows_its_finished_rows_and_can_be_canceled(
    server, client, eventually
):
    server.model.script = lambda request: Fault.hang() if "slow" in request.text else 5
    rows = answered(("slow", "slow"), ("quick", "quick"), ("quick too", "no"))
    run = client.evals.runs.create(new_eval(client, EXACT, JUDGED).id, data_source=inline(rows))
    eventually(lambda: counts(again(client, run)) == (2, 1, 1, 0))
    assert again(client, run).status == "in_progress"
    assert [each.datasource_item_id for each in items_of(client, run)] == [1, 2]
    run = client.evals.runs.cancel(run.id, eval_id=run.eval_id)
    assert (run.status, counts(run)) == ("canceled", (2, 1, 1, 0))

    server.model.script = 5
    assert server.cli("resume", run.id).returncode == 0
    assert counts(again(client, run)) == (3, 2, 1, 0)


def test_a_run_is_an_ordinary_run(server, client, tmp_path):
    made = new_eval(client, EXACT)
    first, second = (finished(client, made, inline(answered(("a", t)))) for t in "ab")
    assert first.id.removeprefix("evalrun_") in server.cli("runs").stdout
    assert "exact" in server.cli("compare", first.id, second.id).stdout
    assert server.cli("export", second.id, tmp_path / "rows.jsonl").returncode == 0
    assert json.loads((tmp_path / "rows.jsonl").read_text("utf-8"))["outputs.exact.score"] == 0
    assert "exact" in client.get(first.report_url, cast_to=str)
    assert server.cli("delete", first.id).returncode == 0
    with pytest.raises(openai.NotFoundError):
        again(client, first)
    for query in ({}, {"after": first.id}):
        assert [run.id for run in client.evals.runs.list(made.id, **query)] == [second.id]
    assert client.evals.delete(made.id).deleted


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("order_by", ["created_at", "updated_at"])
def test_paging_survives_updating_and_deleting(client, order, order_by):
    ours = [new_eval(client, EXACT).id for _ in range(7)]

    def listed(act):
        seen = []
        for each in islice(client.evals.list(order=order, order_by=order_by, limit=2), 500):
            if each.id in ours:
                seen.append(each.id)
                act(each.id)
        return seen

    updated = listed(lambda each: client.evals.update(each, name="seen"))
    assert updated == (ours if order == "asc" else ours[::-1])
    assert sorted(listed(client.evals.delete)) == ours
    assert listed(print) == []


def test_many_rows_are_counted_and_paged_from_either_end(client):
    rows = answered(*((str(n % 1000), "7") for n in range(3500)))
    run = finished(client, new_eval(client, EXACT), inline(rows))
    assert counts(run) == (3500, 4, 3496, 0)
    assert run.data_source.source.content == []
    passing = items_of(client, run, status="pass", order="desc", limit=3)
    assert [each.datasource_item_id for each in passing] == [3007, 2007, 1007, 7]
    assert len(items_of(client, run, after=passing[0].id, limit=100)) == 492


def test_completions_fill_the_template_once_and_pass_the_parameters_on(server, client):
    seen = []
    server.model.script = lambda request: seen.append(request.body) or "Paris"
    template = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": {"type": "input_text", "text": "Q: {{item.query}}"}},
    ]
    source = inline(
        [{"item": {"query": "{{item.truth}}?", "truth": "Paris"}}],
        "completions",
        model="team",
        input_messages={"type": "template", "template": template},
        sampling_params={"temperature": 0.5, "response_format": {"type": "json_object"}},
    )
    run = finished(client, new_eval(client, EXACT), source)
    sent = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Q: {{item.truth}}?"},
    ]
    assert (seen[0]["messages"], seen[0]["response_format"]) == (sent, {"type": "json_object"})
    assert (run.model, counts(run)) == ("scripted", (1, 1, 0, 0))
    sample = items_of(client, run)[0].sample
    assert [each.to_dict() for each in sample.input] == sent
    assert (sample.output[0].content, sample.temperature) == ("Paris", 0.5)


def test_responses_take_a_rows_own_messages_and_call_tools(server, client):
    seen = []
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    reply = completion(choice(None, "tool_calls", tool_calls=[call]))
    server.model.script = lambda request: seen.append(request.body) or reply
    chat = [{"role": "user", "content": "Look {{it}} up."}]
    shape = {"name": "reply", "schema": {"type": "object"}}
    source = inline(
        [{"chat": chat, "truth": "look"}, {"item": {"chat": "no list", "truth": "look"}}],
        "responses",
        model="scripted",
        input_messages={"type": "item_reference", "item_reference": "item.chat"},
        sampling_params={
            "tools": [{"type": "function", "name": "look"}],
            "text": {"format": {"type": "json_schema", **shape}},
        },
    )
    made = new_eval(client, EXACT | {"input": "{{sample.output_tools[0].function.name}}"})
    run = finished(client, made, source)
    assert counts(run) == (2, 1, 0, 1)
    (body,) = seen
    assert (body["messages"], body["response_format"]["json_schema"]) == (chat, shape)
    assert body["tools"] == [{"type": "function", "function": {"name": "look"}}]
    assert "must be a list" in items_of(client, run)[1].sample.error.message


def foundry(name, mapping=None, **parameters):
    return {
        "type": "azure_ai_evaluator",
        "name": name,
        "evaluator_name": f"builtin.{name}",
        "initialization_parameters": parameters,
        "data_mapping": mapping,
    }


def test_foundrys_criteria_grade_its_model_target_on_a_csv_file(server, client):
    server.model.script = lambda request: 2 if "response_format" in request.body else "in Paris"
    file = client.files.create(file=("q.csv", b"query,truth\r\nWhere?,Paris\r\n"), purpose="evals")
    response = {"response": "{{sample.output_text}}"}
    made = new_eval(
        client,
        foundry("f1_score", response | {"ground_truth": "{{item.truth}}"}),
        foundry("relevance", response, deployment_name="scripted", threshold=2),
        foundry("violence", response, model="team"),
    )
    source = {
        "type": "azure_ai_target_completions",
        "source": {"type": "file_id", "id": file.id},
        "input_messages": ASK,
        "target": {"type": "azure_ai_model", "model": "scripted"},
    }
    run = finished(client, made, source)
    f1, relevance, violence = items_of(client, run)[0].results
    assert (f1.score, f1.label, f1.type) == (pytest.approx(2 / 3), "pass", "azure_ai_evaluator")
    assert (relevance.score, relevance.threshold, relevance.passed) == (2, 2, True)
    assert (violence.metric, violence.status) == ("violence", "completed")
    assert [usage.model_name for usage in run.per_model_usage] == ["scripted"]


def test_foundrys_regex_match_and_the_other_checks(client):
    mapping = {"response": "{{item.said}}", "ground_truth": "{{item.truth}}"}
    made = new_eval(
        client,
        foundry("regex_match", mapping, patterns=[r'(?i)"PICK":\s*{{ground_truth}}']),
        foundry("number_match", mapping, tolerance=1),
        foundry("json_schema", mapping, schema={"properties": {"pick": {"maximum": 1}}}),
        foundry("json_match", mapping | {"ground_truth": "{{item.whole}}"}),
        foundry("assertions", mapping | {"assert": "{{item.checks}}"}),
    )
    known = {"truth": "1", "whole": {"pick": 1}, "checks": [{"type": "contains", "value": "1"}]}
    rows = [known | {"said": f'{{"pick": {number}}}'} for number in (1, 2)]
    items = items_of(client, finished(client, made, inline(rows)))
    assert [[each.passed for each in item.results] for item in items] == [
        [True, True, True, True, True],
        [False, True, False, False, False],
    ]


def test_the_other_graders_read_a_csv_source(offer_judge, serve):
    offer_judge.script = lambda request: {"steps": [], "result": request.text.split()[-1]}
    pair = {"input": "{{item.answer}}", "reference": "{{item.truth}}"}
    near = {"type": "text_similarity", "name": "near", "evaluation_metric": "rouge_1", **pair}
    label = {
        "type": "label_model",
        "name": "label",
        "model": "team",
        "labels": ["red", "blue"],
        "passing_labels": ["red"],
        "input": [{"role": "user", "content": "Name the colour: {{item.answer}}"}],
    }
    source = "def grade(sample, item):\n    return len(item['answer']) / 20"
    code = {"type": "python", "name": "code", "source": source}
    both = {"type": "multi", "name": "both", "graders": [near, code]}
    both["calculate_output"] = "near + code"
    with openai.OpenAI(base_url=f"{serve('--allow-code').url}/v1", api_key="unused") as client:
        content = b"answer,truth\ndark red,dark red\nlight blue,dark blue\n"
        file = client.files.create(file=("rows.csv", content), purpose="evals")
        rows = {"type": "csv", "source": {"type": "file_id", "id": file.id}}
        run = finished(client, new_eval(client, near, label, code, both), rows)
        found = [[(r.score, r.passed) for r in item.results] for item in items_of(client, run)]
    assert found == [
        [(1, True), (1, True), (0.4, False), (1.4, True)],
        [(0.5, True), (0, False), (0.5, True), (1, True)],
    ]


def test_odd_text_is_kept_or_not_found(client):
    odd = "a\0b'%<é😀"
    file = client.files.create(file=("é.jsonl", json.dumps({"a": odd}).encode()), purpose="evals")
    made = new_eval(client, EXACT | {"input": "{{item.a}}", "reference": odd})
    assert client.evals.update(made.id, name=odd, metadata={odd: odd}).metadata == {odd: odd}
    run = finished(client, made, {"type": "jsonl", "source": {"type": "file_id", "id": file.id}})
    assert [(i.status, i.datasource_item) for i in items_of(client, run)] == [("pass", {"a": odd})]
    assert list(client.files.list(purpose=odd)) == []
    for find in (
        client.files.retrieve,
        client.evals.retrieve,
        lambda text: client.evals.runs.retrieve(text, eval_id=made.id),
        lambda text: client.evals.runs.list(made.id, after=text),
        lambda text: items_of(client, run, after=text),
    ):
        with pytest.raises(openai.NotFoundError):
            find(odd)


def test_a_given_chat_completion_is_the_sample_and_columns_match_by_name(client):
    completion = {"choices": [{"message": {"content": "a b"}, "finish_reason": "stop"}]}
    rows = [{"item": {"truth": "a b", "ground_truth": "a b"}, "sample": completion}]
    rouge = foundry("rouge_score", {"response": "{{sample.output_text}}"}, rouge_type="rouge1")
    made = new_eval(client, EXACT, EXACT, EXACT | {"name": "default"}, rouge)
    ids = [each.id for each in made.testing_criteria]
    assert ids == ["exact", "exact-2", "default-2", "rouge_score"]
    (item,) = items_of(client, finished(client, made, inline(rows)))
    assert [(each.name, each.score) for each in item.results] == [(name, 1) for name in ids]
    assert (item.sample.output[0].content, item.sample.finish_reason) == ("a b", "stop")


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        (JUDGED | {"model": "other"}, 'no model "other"'),
        ({"type": "python", "name": "p", "source": "def grade(s, i): return 1"}, "--allow-code"),
        (EXACT | {"prompty": "text"}, '"prompty" cannot be set'),
        (EXACT | {"name": ""}, "needs a name"),
        (foundry("quality_grader"), 'no evaluator "builtin.quality_grader"'),
        (foundry("relevance", rubric="mine.prompty"), 'cannot set "rubric"'),
        (foundry("f1_score", {"response": "A: {{item.a}}"}), "nothing around it"),
        (foundry("x") | {"evaluator_name": "app.py:grade"}, "no evaluator"),
    ],
)
def test_a_criterion_that_cannot_work_is_refused(client, criterion, message):
    with pytest.raises(openai.BadRequestError) as refusal:
        new_eval(client, criterion)
    assert message in refusal.value.body["message"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"type": "completions", "source": {"type": "stored_completions"}}, "hosted state"),
        ({"type": "azure_ai_red_team"}, "hosted state"),
        (inline([], "azure_ai_target_completions", target={"type": "azure_ai_agent"}), "hosted"),
        (inline([{"query": "q"}], "completions", model="x", input_messages=ASK), "no model"),
        (inline([{"query": "q"}], "completions", model="team"), "needs a model and input_mess"),
        (inline([]), "no rows"),
        (inline([1]), "row 1"),
        (inline("rows.jsonl"), "a list of rows"),
        (inline([{"item": {"truth": 1}}]), "Row 1 of the request does not fit"),
        (None, "data_source"),
    ],
)
def test_a_data_source_that_cannot_work_is_refused(client, source, message):
    made = new_eval(client, EXACT, schema={"properties": {"truth": {"type": "string"}}})
    with pytest.raises(openai.BadRequestError, match=message):
        client.evals.runs.create(made.id, data_source=source)
    assert list(client.evals.runs.list(made.id)) == []


def test_a_file_of_several_chunks_comes_back_whole_and_errors_use_its_name(client):
    content = b'{"truth": "a", "response": "a"}\n' * 2 + b"{broken" + b" " * 2**21 + b"\n"
    expiry = {"anchor": "created_at", "seconds": 3600}
    file = client.files.create(file=("mine.jsonl", content), purpose="evals", expires_after=expiry)
    assert (file.expires_at - file.created_at, file.bytes) == (3600, len(content))
    assert client.files.content(file.id).read() == content
    source = {"type": "jsonl", "source": {"type": "file_id", "id": file.id}}
    with pytest.raises(openai.BadRequestError, match=r"mine\.jsonl, line 3"):
        client.evals.runs.create(new_eval(client, EXACT).id, data_source=source)


def test_a_grader_can_be_checked_and_tried(server, client):
    graders = client.fine_tuning.alpha.graders
    assert graders.validate(grader=EXACT).grader.name == "exact"
    with pytest.raises(openai.BadRequestError, match="no model"):
        graders.validate(grader=JUDGED | {"model": "other"})
    server.model.script = 4
    both = {"type": "multi", "graders": [EXACT, JUDGED], "calculate_output": "exact + judged"}
    tried = graders.run(grader=both, model_sample="a", item={"truth": "a"})
    assert (tried.reward, tried.sub_rewards) == (5, {"exact": 1, "judged": 4})
    assert tried.model_grader_token_usage_per_model["scripted"]["total_tokens"] > 0
    tried = graders.run(grader=EXACT, model_sample="a")
    assert (tried.reward, tried.metadata.errors.invalid_variable_error) == (None, True)


def test_graders_that_wait_for_a_model_hold_up_no_other_request(server, client, eventually):
    asked, answer = [], threading.Event()
    server.model.script = lambda request: asked.append(request) or (answer.wait(60) and 4)
    run = client.fine_tuning.alpha.graders.run
    with ThreadPoolExecutor(50) as callers:  # more than the server has threads for requests
        try:
            tried = [callers.submit(run, grader=JUDGED, model_sample=str(n)) for n in range(50)]
            eventually(lambda: asked)
            for _ in range(30):
                client.evals.list(limit=1, timeout=20)
        finally:
            answer.set()
    assert [each.result().reward for each in tried] == [4] * 50
