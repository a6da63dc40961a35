"""A server takes the formats that a local run does, and never a path."""

import gzip
import json
from pathlib import Path

import httpx2
import pandas as pd

ROWS = [{"query": f"q{n}", "response": "yes", "ground_truth": "yes"} for n in range(3)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def test_uploads_take_every_format(serve):
    frame = pd.DataFrame(ROWS)
    bodies = [frame.to_parquet(), gzip.compress(LINES.encode()), frame.to_json().encode()]
    with httpx2.Client(base_url=serve("--no-worker").url) as client:
        for number, body in enumerate(bodies):
            client.post(f"/api/v1/datasets/d{number}/uploads", content=body).raise_for_status()
            download = client.get(f"/datasets/d{number}/download/jsonl").text
            assert list(map(json.loads, download.splitlines())) == ROWS


def test_no_request_names_the_servers_files(serve):
    Path("private.jsonl").write_text(LINES)
    with httpx2.Client(base_url=serve("--no-worker").url) as client:
        for data in ("*.jsonl", ["private.jsonl"], ["*.jsonl", "private.jsonl"]):
            body = {"data": data, "evaluators": ["f1_score"]}
            assert client.post("/api/v1/runs", json=body).status_code in (400, 404)
            sent = client.post("/api/v1/runs/uploads", content=json.dumps(body) + "\n")
            assert sent.status_code in (400, 404)
        assert "cannot name files" in sent.text
        assert client.get("/api/v1/runs").json()["data"] == []


def test_bad_rows_of_several_files_count_on_a_server_too(serve, gradewell):
    Path("a.jsonl").write_text(LINES)
    Path("b.jsonl").write_text('{"query": "cut')
    flags = ["--skip-bad-rows", "--gate", "f1_score>=0.8", "--store", "laptop"]
    finished = gradewell("run", "?.jsonl", "-e", "f1_score", *flags, "--server", serve().url)
    assert (finished.code, "at the worst it is 0.75" in finished.out) == (1, True)
