"""Runs on a real Ray cluster of two nodes, on this machine."""

import functools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gradewell import CoherenceEvaluator, GroundednessEvaluator, evaluate
from gradewell._core.errors import GradewellWarning, InputError, RunStoppedError, warn
from gradewell._core.secrets import remember
from gradewell._engine.definition import Definition
from gradewell.testing import ScriptedJudge
from tests.models import vendors

on_ray = pytest.mark.ray
NODE = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "disabled")  # or a token is written to the home folder
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_worker_niceness", "0")  # or a busy machine starves the actors
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # each actor would compile Ray anew
        import ray
        from ray.cluster_utils import Cluster

        from gradewell._engine.ray.cluster import NO_TPU, on_loopback

        with on_loopback():
            cluster = Cluster(enable_token_auth=False)
            cluster.grow = functools.partial(cluster.add_node, resources=NO_TPU, **NODE)
            try:
                cluster.grow(include_dashboard=False)
                cluster.grow()
                ray.init(cluster.address)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()


def rows(count):
    return [
        {"n": n, "query": f"Q{n}", "response": f"{'BAD' * (n % 3 == 0)} {n}", "ground_truth": "1 2"}
        for n in range(count)
    ]


def column(result, key):
    return [row.get(f"outputs.{key}") for row in result["rows"]]


def errors(result):
    return sum(estimate.errors for estimate in result.summary.values())


def judging(config):
    judge = CoherenceEvaluator(config)
    return lambda query, response: {"score": judge(query=query, response=response)["coherence"]}


def node_id():
    import ray

    return ray.get_runtime_context().get_node_id()


@functools.cache
def model():
    return uuid.uuid4().hex


def whereabouts(n):
    return {"n": n, "node": node_id(), "pid": os.getpid(), "model": model()}


def test_an_unknown_executor_is_refused():
    with pytest.raises(InputError, match='"local" or "ray"'):
        evaluate(data=rows(1), evaluators={"f1": "f1_score"}, executor="spark")


def test_actors_without_ray_are_refused():
    with pytest.raises(InputError, match='executor to "ray"'):
        evaluate(data=rows(1), evaluators={"f1": "f1_score"}, actors=2)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match='pip install "ray>='):
        evaluate(data=rows(1), evaluators={"f1": "f1_score"}, executor="ray")


def test_a_local_run_does_not_import_ray():
    code = (
        "import sys, gradewell\n"
        "gradewell.evaluate(data=[{'a': 1}], evaluators={'a': lambda a: a})\n"
        "assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("asked", [{"executor": "ray"}, {"actors": 2}])
def test_a_server_refuses_a_callers_executor(asked):
    from gradewell._core.settings import load_settings
    from gradewell._server.admission import ServerPolicy

    with pytest.raises(InputError, match="cannot choose an executor"):
        ServerPolicy(load_settings()).jobs(Definition("-", ["f1_score"], **asked), store=None)


@on_ray
@pytest.mark.filterwarnings("ignore::gradewell._core.errors.GradewellWarning")
def test_results_equal_a_local_runs_and_share_its_cache(cluster, judge):
    def fragile(n):
        if n == 4:
            raise KeyError("four")
        return n / 2

    job = {
        "data": rows(60),
        "target": lambda query: {"response": f"{query.lower()} it is", "cost": 0.5},
        "evaluators": {
            "f1": "f1_score",
            "rouge": "rouge",
            "direct": CoherenceEvaluator(judge.model_config),
            "nested": judging(judge.model_config | {"model": "other"}),
            "fragile": fragile,
        },
    }
    local, spread = evaluate(**job, store="a"), evaluate(**job, store="b", executor="ray")
    assert min(spread["run"]["spent"]["latency"]) > 0
    assert spread["rows"] == local["rows"]
    assert spread["metrics"] == local["metrics"]
    assert spread.usage == local.usage
    assert len(judge.requests) == 240

    again = evaluate(**job, store="a", executor="ray")
    assert column(again, "nested.score") == column(local, "nested.score")
    assert again.usage["nested"].cached_calls == 60
    assert len(judge.requests) == 240


@on_ray
def test_a_rubric_in_an_actor_does_not_spell_out_a_secret(cluster, judge, monkeypatch):
    remember("Zq7@Vt93 Kx41mw==")
    monkeypatch.setenv("GRADEWELL_SECRET", "blue falcon 7391 quartz")
    config = judge.model_config

    def app(query):
        return "Use Zq7@Vt93 Kx41mw== or blue falcon 7391 quartz today."

    def own(response, context):
        return GroundednessEvaluator(config)(response=response, context=context)

    data = [{"query": "How do I sign in?", "context": "Use a falcon."}]
    evaluators = {"own": own, "secret": "secret"}
    result = evaluate(data=data, target=app, evaluators=evaluators, executor="ray")
    (request,) = judge.requests
    assert "Use [hidden] or [secret 1] today." in request.text
    assert "\nor, today\n" in request.text
    assert column(result, "secret.secret_label") == [True]


@on_ray
def test_both_nodes_work_and_each_actor_loads_a_model_once(cluster):
    result = evaluate(data=rows(80), evaluators={"at": whereabouts}, executor="ray")
    assert len(set(column(result, "at.node"))) == 2
    pids, models = column(result, "at.pid"), column(result, "at.model")
    assert len(set(pids)) == len(set(models)) == len(set(zip(pids, models, strict=True))) == 2


@on_ray
def test_files_and_flows_travel_and_warnings_come_back(cluster, tmp_path):
    files = {
        "plain/ray_scale.py": "FACTOR = 3",
        "plain/ray_plain.py": "import ray_scale\ndef f(n): return n * ray_scale.FACTOR",
        "locked/ray_locked.py": "import threading\nlock = threading.Lock()\n"
        "def f(n):\n    with lock: return {'n': n, 'file': __file__}",
        "flow/flow.flex.yaml": "entry: code:f",
        "flow/code.py": "def f(n: int): return {'n': n + 1}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")

    def sees(n):
        warn("Mind the gap.")
        return {"files": any(str(tmp_path) in entry for entry in sys.path)}

    evaluators = {"a": "plain/ray_plain.py:f", "b": "locked/ray_locked.py:f", "c": {"flow": "flow"}}
    with pytest.warns(GradewellWarning, match="Mind the gap"):
        result = evaluate(data=rows(3), evaluators=evaluators | {"sees": sees}, executor="ray")
    assert column(result, "a.output") == [0, 3, 6]
    assert column(result, "b.n") == [0, 1, 2]
    assert column(result, "c.n") == [1, 2, 3]
    assert column(result, "sees.files") == [False] * 3
    assert str(tmp_path) not in column(result, "b.file")[0]


@on_ray
def test_what_cannot_travel_is_refused_before_the_run(cluster):
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"held cannot be sent.*lock"):
        evaluate(data=rows(1), evaluators={"held": lambda n: lock.locked()}, executor="ray")

    class Homesick:
        def __call__(self, n):
            return n

        def __reduce__(self):
            return __import__, ("a_package_that_workers_lack",)

    with pytest.raises(InputError, match=r"lost could not be loaded.*workers_lack"):
        evaluate(data=rows(1), evaluators={"lost": Homesick()}, executor="ray")


@on_ray
def test_the_quota_holds_for_the_whole_cluster(cluster):
    arrivals = []
    with ScriptedJudge(lambda _: arrivals.append(time.monotonic()) or 5, latency=0.02) as judge:
        nested = judging(judge.model_config | {"requests_per_minute": 1200})

        def threaded(query, response):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(nested, query, response).result()

        evaluators = {"nested": nested, "threaded": threaded}
        result = evaluate(data=rows(25), evaluators=evaluators, executor="ray")
    assert errors(result) == 0
    assert len(arrivals) == 50
    assert arrivals[-1] - arrivals[0] > 0.85 * 49 / 20  # a limiter in each actor would halve it


@on_ray
@pytest.mark.parametrize("cap", [{"token_budget": 1100}, {"max_cost": 1.1}])
def test_a_cap_pauses_the_cluster_and_the_run_resumes_locally(cluster, judge, cap):
    priced = judge.model_config | {"input_price": 1000, "output_price": 1000}
    job = {"data": rows(40), "evaluators": {"nested": judging(priced)}}
    with pytest.warns(GradewellWarning, match="is paused"):
        paused = evaluate(**job, **cap, executor="ray")
    assert paused.status == "paused"
    assert len(judge.requests) == paused.usage["nested"].calls == 10
    finished = evaluate(**job, resume=paused.run_id)
    assert column(finished, "nested.score") == [2 if n % 3 == 0 else 5 for n in range(40)]
    assert len(judge.requests) == 40


@on_ray
def test_a_wrong_key_stops_the_run_though_the_evaluator_swallows_it(cluster):
    with ScriptedJudge(api_key="right") as judge:
        nested = judging(judge.model_config | {"api_key": "wrong"})

        def quiet(query, response):
            try:
                return nested(query, response)
            except Exception:
                return 0

        with pytest.raises(RunStoppedError, match="answered 401"):
            evaluate(data=rows(5), evaluators={"quiet": quiet}, executor="ray")


@on_ray
def test_a_killed_actor_loses_no_row_and_a_killer_row_fails_alone(cluster, judge, tmp_path):
    nested = judging(judge.model_config)

    def risky(n, query, response):
        verdict = nested(query, response)
        with (tmp_path / "tries").open("a", encoding="utf-8") as tries:
            tries.write(f"{n}\n")
        if n == 7 or (n == 25 and not (tmp_path / "died").exists()):
            (tmp_path / ("died" if n == 25 else "killed")).touch()
            os._exit(1)
        return verdict

    with pytest.warns(GradewellWarning, match="actor died"):
        result = evaluate(data=rows(30), evaluators={"r": risky, "f1": "f1_score"}, executor="ray")
    assert [n for n, score in enumerate(column(result, "r.score")) if score is None] == [7]
    assert None not in column(result, "f1.f1_score")
    assert 2 <= Counter((tmp_path / "tries").read_text(encoding="utf-8").split())["7"] <= 3
    assert len(judge.requests) == result.usage["r"].calls == 30  # none was paid for twice


@on_ray
def test_a_reply_on_its_way_to_a_dead_actor_is_not_paid_for_again(cluster, tmp_path):
    def kill_the_asker(_):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(int((tmp_path / "pid").read_text(encoding="utf-8")), signal.SIGKILL)
        return 5

    with ScriptedJudge(kill_the_asker) as judge:
        nested = judging(judge.model_config)

        def asker(query, response):
            (tmp_path / "pid").write_text(str(os.getpid()), encoding="utf-8")
            return nested(query, response)

        result = evaluate(data=rows(1), evaluators={"a": asker}, executor="ray")
    assert column(result, "a.score") == [5]
    assert (tmp_path / "killed").exists()
    assert len(judge.requests) == result.usage["a"].calls == 1


@on_ray
def test_a_removed_node_loses_no_row(cluster, tmp_path):
    (doomed,) = cluster.worker_nodes
    doomed_id = doomed.node_id

    def stuck_there(n):
        if node_id() == doomed_id:
            (tmp_path / "arrived").touch()
            time.sleep(100)
        return n

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(evaluate, data=rows(40), evaluators={"n": stuck_there}, executor="ray")
        while not (tmp_path / "arrived").exists() and not run.done():
            time.sleep(0.05)
        assert not run.done()
        cluster.remove_node(doomed, allow_graceful=False)
        assert column(run.result(), "n.output") == list(range(40))
    cluster.grow()


@on_ray
def test_the_command_starts_a_cluster_of_its_own_and_stops_it(write_rows):
    import psutil

    Path("app.py").write_text(
        "import os, ray\n"
        "def f(n):\n"
        "    print('noise')\n"
        "    return {'raylet': os.getppid(), 'ip': ray.util.get_node_ip_address()}",
        encoding="utf-8",
    )
    options = ["-e", "app.py:f", "--executor", "ray", "--actors", "1", "--output", "out.json"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    printed = subprocess.run(
        [sys.executable, "-m", "gradewell", "run", write_rows(rows(3)), *options, "--json"],
        env=environment | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"},
        check=True,
        stdout=subprocess.PIPE,
    ).stdout
    assert json.loads(printed)["status"] == "completed"
    result = json.loads(Path("out.json").read_text(encoding="utf-8"))
    assert column(result, "f.ip") == ["127.0.0.1"] * 3
    assert not psutil.pid_exists(column(result, "f.raylet")[0])


@on_ray
@pytest.mark.parametrize(
    ("asked", "has_model", "expected"),
    [(None, False, (16, 1, 0)), (None, True, (2, 1, 1)), (6, True, (6, 1, 0.3333))],
)
def test_a_local_model_gets_the_gpus(cluster, asked, has_model, expected):
    from gradewell._engine.ray.executor import placement

    count, options = placement({"CPU": 16, "GPU": 2}, asked, 1000, has_model)
    assert (count, options["num_cpus"], options["num_gpus"]) == expected


@pytest.mark.ray
@pytest.mark.parametrize("name", ["node.Node.start_api_server", "ray_constants.ENABLE_RAY_CLUSTER"])
def test_a_ray_that_cannot_be_kept_on_loopback_is_not_started(monkeypatch, name):
    from gradewell._engine.ray.cluster import on_loopback

    monkeypatch.delattr(f"ray._private.{name}")
    with pytest.raises(InputError, match="RAY_ADDRESS"), on_loopback():
        pass


@on_ray
@pytest.mark.parametrize("mock", [vendors.Anthropic, vendors.Gemini, vendors.Bedrock])
def test_a_vendors_judge_in_an_actor_is_called_by_the_coordinator(cluster, monkeypatch, mock):
    with mock() as vendor:
        vendor.set_variables(monkeypatch)
        evaluators = {"own": judging(vendor.name)}
        result = evaluate(data=rows(3), evaluators=evaluators, executor="ray", actors=1)
    assert column(result, "own.score") == [4] * 3
    name, key = vendor.key_header
    assert [each.headers[name] for each in vendor.received] == [key] * 3


@on_ray
def test_a_credential_signs_an_actors_calls_from_the_coordinator(cluster, judge):
    config = judge.model_config | {"api_key": None, "credential": lambda: f"token-{os.getpid()}"}
    result = evaluate(data=rows(2), evaluators={"own": judging(config)}, executor="ray", actors=1)
    assert column(result, "own.score") == [2, 5]
    tokens = {each.headers["authorization"] for each in judge.requests}
    assert tokens == {f"Bearer token-{os.getpid()}"}
