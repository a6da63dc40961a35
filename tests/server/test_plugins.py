"""Evaluators from real distributions on the path, through real processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import openai
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

MANUAL = (Path(__file__).parents[2] / "docs/evaluators.md").read_text("utf-8")
BREVITY = re.search(r"## Evaluators from other packages.*?```python\n(.*?)```", MANUAL, re.DOTALL)[
    1
]
OTHERS = '''
from typing import Literal
from gradewell import FluencyEvaluator, Metric

def shouts(*, response):
    return {"shouts": response.isupper()}

class Style:
    """How well it is written."""

    metrics = [Metric("style", 1, 5, threshold=3)]

    def __init__(self, model_config, *, tone: Literal["dry", "warm"] = "dry", notes: str = ""):
        self.fluency = FluencyEvaluator(model_config)

    def __call__(self, *, response):
        return {"style": self.fluency(response=response)["fluency"]}
'''
ROWS = [{"response": "At nine."}, {"response": "BAD and far too long"}]


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    site = tmp_path / "site"

    def install(name, source, **entries):
        (info := site / f"{name}-1.2.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        lines = "".join(f"{keyword} = {name}:{entry}\n" for keyword, entry in entries.items())
        (info / "entry_points.txt").write_text(f"[gradewell.evaluators]\n{lines}")
        (site / f"{name}.py").write_text(source)

    install("brief", BREVITY, brevity="Brevity")
    install("others", OTHERS, style="Style", shouts="shouts", bleu="shouts", twice="shouts")
    install("faulty", "open('imported', 'w').close(); 1 / 0", broken="Broken", twice="Broken")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def cli(*arguments):
    command = [sys.executable, "-m", "gradewell", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, encoding="utf-8")


def test_plugins_are_listed_and_each_faulty_one_is_told_of_once():
    done = cli("evaluators", "--json")
    listed = {each["name"]: each for each in json.loads(done.stdout)}
    assert {name for name in listed if listed[name]["package"]} == {"brevity", "shouts", "style"}
    assert listed["brevity"]["inputs"] == ["response"]
    assert listed["brevity"]["options"] == {"most_words": 50}
    assert listed["style"]["takes_judge"]
    told = " ".join(done.stderr.split())
    for problem in ("ZeroDivisionError", '"bleu" of others 1.2 is ignored', "is also added by"):
        assert told.count(problem) == 1
    assert "brief.Brevity" in cli("evaluators", "brevity").stdout


def test_a_broken_plugin_is_an_error_only_where_it_is_used(write_rows):
    done = cli("run", write_rows(ROWS), "-e", "broken")
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert '"broken" of faulty 1.2 cannot be loaded' in " ".join(done.stderr.split())


def test_a_run_imports_only_its_plugins_and_is_resumed(write_rows, offer_judge):
    rows = write_rows([row | {"ground_truth": row["response"]} for row in ROWS])
    entries = {"brevity": {"most_words": 3}, "style": {"tone": "warm"}, "bleu": None}
    Path("eval.yaml").write_text(json.dumps({"data": str(rows), "evaluators": entries}))
    stopped = cli("run", "eval.yaml", "-e", "shouts", "--token-budget", 1, "--concurrency", 1)
    assert (stopped.returncode, "of its token_budget 1." in " ".join(stopped.stderr.split())) == (
        3,
        True,
    )
    done = cli("resume", "--token-budget", 100_000, "--json")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    metrics = json.loads(done.stdout)["metrics"]
    assert metrics["brevity.brevity_passed"] == 0.5
    assert (metrics["style.style"], metrics["shouts.shouts"]) == (3.5, 0)
    assert metrics["bleu.bleu"] > 0
    assert len(offer_judge.requests) == 2
    assert not Path("imported").exists()


def test_a_server_offers_plugins_at_each_door(serve, offer_judge, eventually):
    url = serve().url.rstrip("/")
    with httpx2.Client(base_url=url) as http:

        def submit(**entries):
            return http.post("/api/v1/runs", json={"data": ROWS, "evaluators": entries})

        (run,) = submit(brevity={"most_words": 3}, style={"tone": "warm"}).json()["data"]
        metrics = eventually(lambda: http.get(f"/api/v1/runs/{run['id']}").json().get("metrics"))
        assert (metrics["brevity.brevity_passed"], metrics["style.style"]) == (0.5, 3.5)

        for entries, message in [
            ({"style": {"notes": "notes.txt"}}, 'cannot set "notes"'),
            ({"style": {"tone": "notes.txt"}}, "tone: 'notes.txt' is none of the choices"),
            ({"style": {"model_config": "other"}}, 'cannot set "model_config"'),
            ({"style": {"judge": {"base_url": offer_judge.url}}}, "by name"),
            ({"brevity": {"most_words": "notes.txt"}}, "most_words: it must be a whole number"),
            ({"broken": {}}, "cannot be loaded"),
        ]:
            refused = submit(**entries)
            assert refused.status_code == 400
            assert message in refused.json()["error"]["message"]

        for path, text in {
            "/api/v1/evaluators": "brief 1.2",
            "/evaluators": "From other packages",
            "/evaluators/brevity": "The most words that a response may have.",
            "/evaluators/shouts": "others.shouts",
            "/evaluator-editor?source=style": "option.tone",
            f"/runs/{run['id']}": "brevity",
        }.items():
            assert text in http.get(path).text, path

    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client:
        criterion = {
            "type": "azure_ai_evaluator",
            "name": "short",
            "evaluator_name": "brevity",
            "initialization_parameters": {"most_words": 3},
            "data_mapping": {"response": "{{item.response}}"},
        }
        created = client.evals.create(
            data_source_config={"type": "custom", "item_schema": {"type": "object"}},
            testing_criteria=[criterion],
        )
        source = {"type": "file_content", "content": [{"item": row} for row in ROWS]}
        run = client.evals.runs.create(created.id, data_source={"type": "jsonl", "source": source})

        def finished():
            now = client.evals.runs.retrieve(run.id, eval_id=created.id)
            return now.status == "completed" and now.result_counts

        counts = eventually(finished)
        assert (counts.passed, counts.failed) == (1, 1)
