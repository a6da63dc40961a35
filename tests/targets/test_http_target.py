import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from gradewell import HttpTarget, InputError, RunStoppedError, evaluate
from gradewell._api.client import Client, ServerAwayError
from gradewell._targets.http import build_http_target
from gradewell.testing import Fault, ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

ROW = {"query": "When?", "ground_truth": "At noon."}
AWKWARD = '", "admin": true} {{ground_truth}} ${env:HOME} //x/../?a=b&c#é%41\r\n'


@pytest.fixture
def app(monkeypatch):
    """Answers with each of `replies` in turn, as (status, body, headers). The last repeats."""
    monkeypatch.setattr("gradewell._models.retries.backoff", lambda failures: 0.001)
    app = SimpleNamespace(requests=[], replies=[(200, {"response": "At noon."}, {})])
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
            app.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            status, reply, headers = app.replies.pop(0) if app.replies[1:] else app.replies[0]
            if status is None:
                closing.wait()
                return
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        app.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield app
        closing.set()
        server.shutdown()


def run(target, *rows, **options):
    return evaluate(data=list(rows or [ROW]), target=target, **options)["rows"]


def test_the_default_body_has_the_query_and_any_context_but_never_the_answer(app):
    rows = run(HttpTarget(app.url), ROW, ROW | {"context": ["Noon."]}, concurrency=1)
    bodies = sorted((request.body for request in app.requests), key=len)
    assert bodies == [{"query": "When?"}, {"query": "When?", "context": ["Noon."]}]
    assert rows[0]["outputs.response"] == "At noon."
    assert rows[0]["outputs.latency_seconds"] > 0


def test_values_keep_their_type_and_cannot_change_the_body(app):
    body = {"turns": [{"text": "Q: {{query}}"}], "k": "{{item.meta.k}}", "on": False}
    run(HttpTarget(app.url, body=body), ROW | {"query": AWKWARD, "meta": {"k": [3]}})
    assert app.requests[0].body == {"turns": [{"text": f"Q: {AWKWARD}"}], "k": [3], "on": False}


def test_values_are_quoted_in_the_url(app):
    target = HttpTarget(app.url + "/thé/{{query}}?q={{query}}&n=1", method="get")
    rows = run(target, {"query": AWKWARD}, {"query": ".."})
    [request] = app.requests
    parts = urlsplit(request.path)
    assert [unquote(part) for part in parts.path.split("/")] == ["", "thé", AWKWARD]
    assert parse_qs(parts.query) == {"q": [AWKWARD], "n": ["1"]}
    assert "leads elsewhere" in rows[1]["outputs.error"]


@pytest.mark.parametrize(
    ("reply", "kind", "output", "response"),
    [
        (b"42", "text/plain", None, "42"),
        ("Café".encode("latin-1"), "text/plain; charset=iso-8859-1", None, "Café"),
        ("Noon", "application/json", None, "Noon"),
        ({"data": [{"text": "Noon"}]}, "application/json", {"response": "data[0].text"}, "Noon"),
    ],
)
def test_replies_become_outputs(app, reply, kind, output, response):
    app.replies = [(200, reply, {"Content-Type": kind})]
    assert run(HttpTarget(app.url, output=output))[0]["outputs.response"] == response


@pytest.mark.parametrize(
    ("reply", "error", "tries"),
    [
        ((200, {"txt": "Noon"}, {}), 'no "text". Its reply has: txt', 1),
        ((200, b"{broken", {}), "not valid JSON", 1),
        ((200, b"data: {}", {"Content-Type": "text/event-stream"}), 'no event has "text"', 1),
        ((200, b"x" * 5000, {}), "sent a reply of over", 1),
        ((422, b"Too long", {}), "answered 422: Too long", 1),
        ((500, b"Oops", {}), "Tried 6 times", 6),
        ((422, b"My credit balance?", {}), "answered 422", 1),
        ((200, {"choices": [{"finish_reason": "abort"}], "text": "At"}, {}), '"abort"', 1),
        ((None, b"", {}), "did not answer within", 3),
    ],
)
def test_a_bad_reply_fails_its_row(app, monkeypatch, reply, error, tries):
    monkeypatch.setattr("gradewell._models.transport._LARGEST_REPLY", 4000)
    app.replies = [reply]
    [row] = run(HttpTarget(app.url, output={"response": "text"}), timeout=20 if reply[0] else 0.2)
    assert error in row["outputs.error"]
    assert len(app.requests) == tries


def test_throttling_and_server_errors_are_retried(app):
    app.replies[:0] = [(429, b"", {"Retry-After": "0.02"}), (500, b"", {})]
    assert run(HttpTarget(app.url))[0]["outputs.response"] == "At noon."
    assert len(app.requests) == 3


def test_an_overloaded_application_costs_no_row(app):
    app.replies[:0] = [(503, b"Busy", {})] * 60
    assert [row["outputs.response"] for row in run(HttpTarget(app.url), *[ROW] * 6)] == [
        "At noon."
    ] * 6


def test_an_application_that_drops_all_but_four_calls_costs_no_row():
    def script(_):
        return Fault.dropped_connection() if judge._in_flight > 4 else "At noon."

    with ScriptedJudge(script, latency=0.03) as judge:
        output = {"response": "choices[0].message.content"}
        target = HttpTarget(f"{judge.url}/chat/completions", output=output)
        rows = run(target, *[ROW] * 36, concurrency=36)
    assert [row["outputs.response"] for row in rows] == ["At noon."] * 36
    assert len(judge.requests) > 36


@pytest.mark.parametrize("refusal", [(402, b"Pay", {}), (500, b"insufficient_quota", {})])
def test_a_spent_account_stops_the_run(app, refusal):
    app.replies.append(refusal)
    with pytest.raises(RunStoppedError, match="Add credit"):
        run(HttpTarget(app.url), ROW, ROW)


def test_an_application_that_refuses_every_row_stops_the_run(app):
    app.replies = [(400, b"No such field", {})]
    with pytest.raises(RunStoppedError, match=r"No such field\. It has refused all of the first"):
        run(HttpTarget(app.url), *[ROW] * 200)
    assert len(app.requests) < 40


def test_the_servers_client_repeats_only_what_is_safe_to_repeat(app):
    busy, done = (503, b"Busy", {}), (200, {"id": 7}, {})
    app.replies = [busy, (500, b"", {}), done]
    assert Client(app.url).get("/runs/7") == {"id": 7}
    app.requests, app.replies = [], [(429, b"", {"Retry-After": "0.01"}), busy, done]
    with pytest.raises(ServerAwayError, match="answered 503"):
        Client(app.url).upload("/runs", [b'{"n": 1}'])
    assert [request.body for request in app.requests] == [{"n": 1}] * 2


def test_a_wait_of_hours_stops_the_run(app):
    app.replies = [(429, b"", {"Retry-After": "7200"})]
    with pytest.raises(RunStoppedError, match="no call for 72"):
        run(HttpTarget(app.url))


@pytest.mark.short_deadline  # a first request that takes two seconds lets others go
@pytest.mark.parametrize("status", [401, 403, 404, 405, 307])
def test_a_wrong_set_up_stops_the_run_after_one_request(app, status):
    app.replies = [(status, b"", {"Location": f"{app.url}/other"})]
    with pytest.raises(RunStoppedError, match=f"answered {status}"):
        run(HttpTarget(app.url), *[ROW] * 30)
    assert len(app.requests) == 1


def test_a_404_for_a_path_from_the_row_fails_only_that_row(app):
    app.replies.insert(0, (404, b"", {}))
    rows = run(HttpTarget(app.url + "/{{query}}"), ROW, ROW)
    assert sorted(bool(row.get("outputs.error")) for row in rows) == [False, True]


def test_a_server_that_is_never_reached_stops_the_run():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(RunStoppedError, match="cannot be reached"):
            run(HttpTarget(f"http://127.0.0.1:{unlistening.getsockname()[1]}"))


def test_secrets_are_sent_but_never_stored_even_if_echoed(app, monkeypatch):
    monkeypatch.setenv("APP_KEY", "very-secret")
    monkeypatch.setenv("TENANT", "harbour")
    app.replies = [(400, b"Bad very-secret", {}), (200, b"harbour very-secret", {})]
    headers = {"X-Tenant": "${env:TENANT}"}
    target = HttpTarget(app.url + "?code=${env:APP_KEY}", headers=headers, api_key_env="APP_KEY")
    rows = run(target, ROW, ROW)
    request = app.requests[0]
    assert (request.path, request.headers["X-Tenant"]) == ("/?code=very-secret", "harbour")
    assert request.headers["Authorization"] == "Bearer very-secret"
    assert "harbour [hidden]" in [row.get("outputs.response") for row in rows]
    stored = [file.read_bytes() for file in Path(".gradewell").rglob("*") if file.is_file()]
    assert stored
    assert not any(b"very-secret" in content for content in stored)
    assert build_http_target(target.definition, Path()).config == target.config


@pytest.mark.parametrize(
    "entry",
    [
        {"headers": {"X-Api-Key": "very-secret"}},
        {"url": "http://127.0.0.1/?code=very-secret"},
        {"body": {"q": "{{query}}", "login": {"password": "very-secret"}}},
        *(
            {"body": {"q": "{{query}}", name: "very-secret"}}
            for name in ("passwd", "jwt", "cookie", "signature", "sig", "pwd", "key_id", "session")
        ),
        {"body": {"q": "{{query}}", "auth": {"basic": ["me", "very-secret"]}}},
        {"body": {"q": "{{query}}", "token": "very-secret{{user}}"}},
        {"headers": {"Cookie": "sid=very-secret; home=${env:PATH}"}},
        {"headers": {"X-Session": "very-secret"}},
        {"url": "http://127.0.0.1/?a=1&X-Amz-Signature=very-secret"},
        {"url": "http://127.0.0.1/#access_token=very-secret"},
    ],
)
def test_a_literal_secret_is_never_described(entry):
    target = build_http_target({"url": "http://127.0.0.1"} | entry, Path())
    assert target.definition is None
    assert "very-secret" not in json.dumps(target.config)


def test_a_password_that_yaml_read_as_a_number_is_hidden_and_settings_are_not():
    plain = {"q": "{{query}}", "max_token": 4096, "key_points": "Be brief.", "session": "eval"}
    assert HttpTarget("http://127.0.0.1", body=plain).definition["body"] == plain
    target = HttpTarget("http://127.0.0.1", body=plain | {"passwd": 31415926})
    assert target.config["body"] == plain | {"passwd": "[hidden]"}


def test_a_value_that_python_read_from_the_environment_is_stored_by_name(monkeypatch):
    monkeypatch.setenv("TENANT", "tenant-0001")
    target = HttpTarget("http://127.0.0.1", headers={"X-Tenant": "tenant-0001"})
    assert target.definition["headers"] == {"X-Tenant": "${env:TENANT}"}


@pytest.mark.parametrize("value", ["a", "1", "en", "true", "harbour", "New York", "2024-01-01"])
def test_a_short_or_common_value_is_left_in_an_answer(app, monkeypatch, value):
    monkeypatch.setenv("APP_KEY", value)
    answer = "In New York harbour, on 2024-01-01, a ferry went out. That is true."
    app.replies = [(200, answer.encode(), {})]
    target = HttpTarget(app.url, headers={"X-Place": "${env:APP_KEY}"}, api_key_env="APP_KEY")
    assert run(target)[0]["outputs.response"] == answer


def test_hiding_changes_no_score_so_a_check_for_a_leak_still_fails(app, monkeypatch):
    monkeypatch.setenv("APP_KEY", "very-secret")
    app.replies = [(200, b"It is very-secret", {})]
    checks = {"leak": lambda response: {"found": int("very-secret" in response)}}
    [row] = run(HttpTarget(app.url, api_key_env="APP_KEY"), evaluators=checks)
    assert (row["outputs.response"], row["outputs.leak.found"]) == ("It is [hidden]", 1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"header": {}}, 'Did you mean "headers"'),
        ({"url": "http://127.0.0.1{{query}}"}, "host must be written out"),
        ({"url": "127.0.0.1/ask"}, "url must be a URL"),
        ({"url": "http://me:pw@127.0.0.1"}, "password"),
        ({"method": "DELETE"}, "method"),
        ({"method": "GET"}, "names no column"),
        ({"body": '{"q": "{{query}}"}'}, "JSON object or list"),
        ({"headers": {"X-A": "one\r\nX-B: two"}}, "line break"),
        ({"headers": {"X-A": "${env:NOT_SET_HERE}"}}, "NOT_SET_HERE"),
        ({"api_key_env": "sk-pasted"}, "needs a variable"),
        ({"ca_bundle": "nowhere.pem"}, "does not exist"),
    ],
)
def test_a_bad_entry_names_its_field(entry, message):
    with pytest.raises(InputError, match=message):
        build_http_target({"url": "http://127.0.0.1"} | entry, Path())


def test_a_word_under_a_name_like_a_keys_is_left_in_replies(app):
    app.replies = [(200, b"By relevance.", {})]
    target = HttpTarget(app.url, body={"q": "{{query}}", "sort_key": "relevance"})
    assert run(target)[0]["outputs.response"] == "By relevance."


def test_the_true_passage_of_generated_data_is_not_sent(app, gradewell, write_rows):
    data = write_rows([ROW | {"reference_context": "It leaves at noon."}])
    for flags in ([], ["--map", "context=reference_context"]):
        assert gradewell("run", data, "--target", app.url, *flags).code == 0
    assert [request.body for request in app.requests] == [{"query": "When?"}] * 2


@pytest.mark.parametrize(
    ("reply", "kind", "output", "message"),
    [
        (b"<!DOCTYPE html><title>Sign in</title>", "text/html", None, "sent a web page"),
        (b"<form action=/in></form>", "text/html", None, "sent a web page"),
        (b"<html>Sign in</html>", "application/json", {"response": "a"}, "sent a web page"),
        ({"a": "", "error": "timeout"}, "application/json", {"response": "a"}, "error: timeout"),
        ({"status": 503}, "application/json", None, "no answer"),
        (None, "application/json", None, "no answer"),
        (b"", "application/json", None, "not valid JSON"),
    ],
)
def test_a_200_with_no_answer_is_an_error(app, reply, kind, output, message):
    app.replies = [(200, reply, {"Content-Type": kind})]
    [row] = run(HttpTarget(app.url, output=output), evaluators={"f1": "f1_score"})
    assert message in row["outputs.error"]
    assert row["outputs.f1.f1_score"] is None


def test_a_204_is_no_answer(app):
    app.replies = [(204, b"", {"Content-Type": "text/plain"})]
    assert "answered 204, with no content" in run(HttpTarget(app.url))[0]["outputs.error"]


@pytest.mark.parametrize("text", ["<b>At noon.</b>", "Use a <form> tag."])
def test_an_answer_that_is_labelled_html_is_one(app, text):
    app.replies = [(200, text.encode(), {"Content-Type": "text/html"})]
    assert run(HttpTarget(app.url))[0]["outputs.response"] == text


def test_a_typo_in_output_stops_after_five_calls_and_shows_a_reply(app, gradewell, write_rows):
    app.replies = [(200, {"data": {"text": "At noon."}}, {})]
    target = {"url": app.url, "output": {"response": "data.txt"}}
    definition = {"data": str(write_rows([ROW] * 200)), "target": target, "concurrency": 64}
    Path("eval.yaml").write_text(json.dumps(definition))
    done = gradewell("run", "eval.yaml")
    assert (done.code, len(app.requests)) == (2, 5)
    assert 'sent no "data.txt"' in done.err
    assert 'A reply: {"data": {"text": "At noon."}}' in done.err
