import http.client
import json

import pytest


def call(server, headers, method="GET"):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    connection.request(method, "/openapi.json", headers=headers)
    response = connection.getresponse()
    body = json.loads(response.read())
    connection.close()
    if response.status != 200:
        assert set(body["error"]) == {"message", "type", "param", "code"}
    return response.status


def test_no_other_site_can_drive_a_local_server(serve):
    server = serve("--no-worker")
    assert call(server, {}) == call(server, {"Origin": server.url}) == 200
    assert call(server, {"Host": "localhost:1234"}) == 200
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert call(server, headers) == 403, headers
    assert call(server, {"Content-Length": str(2**40)}, "POST") == 413


def test_a_key_once_set_is_always_required(serve):
    server = serve("--no-worker", GRADEWELL_API_KEY="right-key")
    assert call(server, {"Authorization": "Bearer right-key"}) == 200
    assert call(server, {"api-key": "right-key", "Host": "evals.example"}) == 200
    for headers in ({}, {"api-key": ""}, {"api-key": "wröng"}, {"Authorization": "right-key"}):
        assert call(server, headers) == 401, headers


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_serving_beyond_loopback_needs_a_key(start, host):
    server = start("serve", "--host", host, "--port", 0)
    assert server.process.wait(60) == 2
    assert "GRADEWELL_API_KEY" in server.log.read_text("utf-8")
