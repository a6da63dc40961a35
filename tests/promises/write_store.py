"""Writes a small store with something in every table, and what a server answers about it.

Run it once for each released revision of the store, and never change what it wrote:

    python tests/promises/write_store.py
"""

import contextlib
import gzip
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import httpx2

from gradewell import (
    ContentSafetyEvaluator,
    F1ScoreEvaluator,
    GroundednessEvaluator,
    MeteorScoreEvaluator,
    evaluate,
)
from gradewell._store import Store
from gradewell._store.schema import REVISION
from gradewell.testing import Fault, ScriptedJudge

STORES = Path(__file__).resolve().with_name("stores")

ANSWERS = ["It opens at nine.", "Il ouvre à neuf heures.", "九点开门。", "BAD: never."]
ROWS = [
    {
        "id": n,
        "query": f"When does branch {n} open?",
        "context": "Every branch opens at nine.",
        "response": "REFUSE" if n == 5 else ANSWERS[n % 4],
        "ground_truth": "It opens at 9.",
        "region": "north" if n % 2 else "south",
    }
    for n in range(12)
]
TURNS = [
    {"role": "user", "content": "When do you open?"},
    {"role": "assistant", "content": "At nine.", "context": "Every branch opens at nine."},
    {"role": "user", "content": "And on Sundays?"},
    {"role": "assistant", "content": "BAD: at dawn."},
]
EXACT = {"type": "string_check", "name": "exact", "operation": "eq"}
EXACT |= {"input": "{{item.response}}", "reference": "It opens at nine."}
API_KEY = "the-key-of-the-operator"
SETTINGS = "[traces]\nretention_days = inf\n"  # or a server would delete them once they are old
MONITOR = '[monitors.watched]\nservice = "shop"\nevery = "1s"\nevaluators = ["exact@1"]\n'


def script(request):
    if "REFUSE" in request.text:
        return Fault.refusal()
    return 2 if "BAD" in request.text else 4


def length(response):
    return {"words": len(response.split()), "is_short": len(response) < 12, "note": "counted"}


def run_locally():
    with ScriptedJudge(script) as judge:
        grounded = GroundednessEvaluator(judge.model_config)
        safety = ContentSafetyEvaluator(model_config=judge.model_config)
        text = {"f1": F1ScoreEvaluator(), "meteor": MeteorScoreEvaluator()}
        every = {**text, "grounded": grounded, "safety": safety, "length": length}
        evaluate(data=ROWS, evaluators=every, evaluation_name="judged", tags={"release": "1"})
        evaluate(
            data=ROWS,
            target=lambda query: {"response": "At nine."},
            evaluators=text,
            repeats=2,
            cluster_by="region",
            evaluation_name="repeated",
        )
        chats = [{"conversation": {"messages": TURNS}}]
        evaluate(data=chats, evaluators={"grounded": grounded}, evaluation_name="conversation")


@contextlib.contextmanager
def served(*options, settings=SETTINGS):
    Path("gradewell.toml").write_text(settings)
    environment = os.environ | {"GRADEWELL_API_KEY": API_KEY}
    headers = {"authorization": f"Bearer {API_KEY}"}
    command = [sys.executable, "-m", "gradewell", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        url = server.stderr.readline().split()[-1]
        hooks = {"response": [httpx2.Response.raise_for_status]}
        try:
            yield httpx2.Client(base_url=url, headers=headers, event_hooks=hooks, timeout=60)
        finally:
            server.terminate()


def fill_through(api):
    """Returns the paths at which the Evals API shows what it was given."""
    lines = [json.dumps(row) + "\n" for row in ROWS]
    for count in (3, 12):
        api.post("/api/v1/datasets/branches/uploads", content="".join(lines[:count]))
    api.post("/api/v1/evaluators/exact", json=EXACT, params={"note": "The first try"})
    api.post("/api/v1/evaluators/exact", json=EXACT | {"operation": "ilike"})
    labels = [{"position": n, "value": 1 + n % 5, "is_random": True} for n in range(12)]
    api.post("/api/v1/runs/judged/labels?metric=grounded", json=labels)

    items = "".join(json.dumps({"item": row}) + "\n" for row in ROWS[:3])
    upload = {"files": {"file": ("items.jsonl", items)}, "data": {"purpose": "evals"}}
    file = api.post("/v1/files", **upload).json()["id"]
    config = {"type": "custom", "item_schema": {"type": "object"}}
    made = api.post("/v1/evals", json={"data_source_config": config, "testing_criteria": [EXACT]})
    path = f"/v1/evals/{made.json()['id']}"
    source = {"type": "jsonl", "source": {"type": "file_id", "id": file}}
    run = f"{path}/runs/" + api.post(f"{path}/runs", json={"data_source": source}).json()["id"]
    while api.get(run).json()["status"] != "completed":
        time.sleep(0.1)
    return [f"/v1/files/{file}", f"/v1/files/{file}/content", path, run, f"{run}/output_items"]


def watch_traces(api):
    """Sends four traces, and waits for the monitor's run of them."""
    spans = []
    for n, row in enumerate(ROWS[:4], start=1):
        values = {"openinference.span.kind": "LLM", "session.id": row["region"]}
        for side, role, column in (("input", "user", "query"), ("output", "assistant", "response")):
            values[f"llm.{side}_messages.0.message.role"] = role
            values[f"llm.{side}_messages.0.message.content"] = row[column]
        span = {"traceId": f"{n:032x}", "spanId": f"{n:016x}", "name": "chat"}
        span |= {"startTimeUnixNano": time.time_ns(), "endTimeUnixNano": time.time_ns()}
        spans.append(span | {"attributes": attributes_of(values)})
    resource = {"attributes": attributes_of({"service.name": "shop"})}
    export = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
    api.post("/v1/traces", json=export)
    with Store() as store:
        while not any(run.finished_at for run in store.runs.recent(name="watched")):
            time.sleep(0.1)


def attributes_of(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def answer_of(api, path):
    """Without the server's address, which differs from one start to the next."""
    text = api.get(path).text.replace(str(api.base_url), "")
    return text if path.endswith("/content") else json.loads(text)


def main():
    warnings.simplefilter("ignore")
    run_locally()
    with served() as api:
        paths = fill_through(api)
    with served(settings=SETTINGS + MONITOR) as api:
        watch_traces(api)
    with Store() as store:
        store.keys.sign_in(store.keys.add("reader", "viewer"), API_KEY)
    with served("--no-worker") as api:
        waiting = {"name": "waiting", "data": "dataset:branches", "evaluators": ["bleu", "exact@1"]}
        api.post("/api/v1/runs", json=waiting)
        paths += [f"/api/v1/runs/{name}/rows" for name in ("judged", "repeated", "conversation")]
        paths += [
            "/api/v1/runs",
            "/api/v1/runs/watched/rows",
            "/api/v1/traces",
            "/api/v1/runs/judged/labels?metric=grounded",
            "/api/v1/datasets/branches",
            "/api/v1/datasets/branches@1/rows",
            "/api/v1/evaluators/exact",
        ]
        api.get("/new")
        (cookie,) = api.cookies.values()
        with contextlib.suppress(httpx2.HTTPStatusError):  # its answer is a redirect
            api.post("/runs/judged/cancel", data={"csrf_token": cookie, "form_token": "1"})
        answers = {path: answer_of(api, path) for path in paths}
    with contextlib.closing(sqlite3.connect(".gradewell/gradewell.db")) as database:
        database.execute("VACUUM INTO 'whole.db'")
    STORES.mkdir(exist_ok=True)
    files = {"db": Path("whole.db").read_bytes(), "json": json.dumps(answers).encode()}
    for kind, content in files.items():
        with (STORES / f"{REVISION}.{kind}.gz").open("xb") as file:
            file.write(gzip.compress(content))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
