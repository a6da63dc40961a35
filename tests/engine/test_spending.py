"""The cache, caps and a judge that misbehaves."""

import random
import re
import time
from pathlib import Path

import pytest

from gradewell import FluencyEvaluator, ModelTarget, evaluate
from gradewell._engine import runner
from gradewell._models import retries
from gradewell._store import Store
from gradewell._store.runs import Runs
from gradewell.testing import Fault, ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::gradewell._core.errors.GradewellWarning")


def rows(count):
    return [{"response": f"row {n}."} for n in range(count)]


def run(judge, data, config=None, **options):
    fluency = FluencyEvaluator(judge.model_config | (config or {}))
    return evaluate(data=data, evaluators={"f": fluency}, **options)


def test_the_cache_is_keyed_by_what_affects_the_reply(judge):
    def calls(*arguments, **options):
        judge.requests.clear()
        run(judge, rows(3) * 2, *arguments, **options)
        return len(judge.requests)

    assert calls(cache=False) == 6
    assert calls() == 3
    assert calls({"api_key": "rotated", "input_price": 1, "output_price": 2}) == 0
    assert calls(repeats=2) == 3
    assert calls({"model": "another"}) == 3
    assert calls(cache=False) == 6


def test_a_judge_is_cached_in_an_evaluator_but_not_in_a_target(judge):
    fluency = FluencyEvaluator(judge.model_config)

    def own(response):
        return fluency(response=response)

    for expected in (3, 0):
        assert evaluate(data=rows(3), evaluators={"own": own}).usage["own"].calls == expected
    evaluate(data=rows(3), target=own)
    assert len(judge.requests) == 6


def test_failures_are_not_cached_and_only_they_are_retried(judge):
    judge.script = lambda request: Fault.refusal() if "row 1." in request.text else 4
    first = run(judge, rows(3))
    judge.script = 2
    assert evaluate(resume=first.run_id)["rows"] == first["rows"]
    mended = evaluate(resume=first.run_id, retry_errors=True)
    assert [row["outputs.f.fluency"] for row in mended["rows"]] == [4, 2, 4]
    assert len(judge.requests) == 4


def test_a_retry_that_is_cut_short_leaves_no_stale_errors(judge):
    def app(response):
        if not Path("mended").exists():
            raise ConnectionError
        return response

    run_id = run(judge, rows(4), target=app).run_id
    Path("mended").touch()
    judge.latency = 0.3  # so that the target has answered every row when the cap is reached
    retry = run(judge, rows(4), target=app, resume=run_id, retry_errors=True, token_budget=120)
    assert (retry.status, len(judge.requests)) == ("paused", 1)
    judge.latency = 0
    resumed = run(judge, rows(4), target=app, resume=run_id)["rows"]
    assert [(row.get("outputs.error"), row["outputs.f.fluency"]) for row in resumed] == [
        (None, 5)
    ] * 4
    assert len(judge.requests) == 4


@pytest.mark.parametrize(("cap", "amount"), [("token_budget", 11_050), ("max_cost", 0.01205)])
def test_a_cap_holds_with_many_calls_in_flight(judge, cap, amount):
    prices = {"input_price": 1, "output_price": 2}
    paused = run(judge, rows(300), prices, concurrency=256, **{cap: amount})
    assert (paused.status, len(judge.requests)) == ("paused", 100)
    assert evaluate(resume=paused.run_id).status == "paused"  # the cap is not forgotten
    assert len(judge.requests) == 100

    resumed = evaluate(resume=paused.run_id, **{cap: amount * 100})
    usage = resumed.usage["f"]
    assert (len(judge.requests), usage.calls, usage.total_tokens) == (300, 300, 33_000)
    assert usage.cost == pytest.approx(0.036)
    assert resumed["rows"] == run(judge, rows(300), store="other")["rows"]


def test_a_misbehaving_judge_never_gives_a_wrong_score(monkeypatch):
    monkeypatch.setattr(retries, "backoff", lambda failures: 0.001)
    readable = [
        '```json\n{"score": N}\n```',
        '<think>{"score": 1} or {"score": 5}?</think>{"score": N}',
        'Out of 5, I say: {"score": N}',
        '{"score": "N"}',
    ]
    passing = [Fault.server_error(), Fault.dropped_connection(), Fault.throttle(0.001)]
    lasting = [
        (Fault.refusal("No."), "refusal", "No."),
        (Fault.cut_off('{"score": 1'), "cut_off", '{"score": 1'),
        ("Lovely.", "unreadable", "Lovely."),
        ('{"score": true}', "unreadable", '{"score": true}'),
        ('{"score": 9}', "out_of_range", '{"score": 9}'),
        (Fault.filtered_prompt(), "content_filter", "The prompt was filtered."),
        (Fault.context_overflow(), "context_overflow", "The messages are too long."),
    ]
    chance = random.Random(7)
    habits = [*readable, *passing, *lasting] * 6
    fates = dict(zip(chance.sample(range(20, 280), len(habits)), habits, strict=True))
    asked = set()

    def script(request):
        number = int(re.search(r"row (\d+)\.", request.text)[1])
        fate, score, is_first = fates.get(number), 1 + number % 5, number not in asked
        asked.add(number)
        if isinstance(fate, tuple):
            return fate[0]
        if isinstance(fate, str):
            return fate.replace("N", str(score))
        return fate if fate and is_first else score

    with ScriptedJudge(script) as judge:
        result = run(judge, rows(280))
    with Store(None) as store:
        stored = list(store.results.rows(store.runs.find(result.run_id)))
    for number, row in enumerate(result["rows"]):
        if isinstance(fate := fates.get(number), tuple):
            failure = stored[number].outcomes[0]["f"].first_failure
            assert (row["outputs.f.fluency"], failure.kind) == (None, fate[1])
            assert fate[2] in failure.raw
        else:
            assert row["outputs.f.fluency"] == 1 + number % 5


def test_the_lease_is_renewed_during_an_aggregate(monkeypatch):
    beats = []
    monkeypatch.setattr(runner, "HEARTBEAT_SECONDS", 0.001)
    monkeypatch.setattr(Runs, "beat", lambda *_: beats.append(1))

    class Slow:
        def __call__(self, response):
            return 1

        def __aggregate__(self, results):
            beats.clear()
            deadline = time.monotonic() + 10
            while not beats and time.monotonic() < deadline:
                time.sleep(0.001)
            return {"renewed": min(len(beats), 1)}

    assert evaluate(data=rows(1), evaluators={"slow": Slow()})["metrics"]["slow.renewed"] == 1


@pytest.mark.parametrize(("cap", "amount"), [("token_budget", 3000), ("max_cost", 0.00325)])
def test_a_cap_holds_for_all_targets_together(judge, cap, amount):
    model = judge.model_config | {"input_price": 1, "output_price": 2}
    targets = [ModelTarget(model, prompt="{{response}}", seed=seed) for seed in range(4)]
    results = evaluate(data=rows(20), target=targets, **{cap: amount})
    assert [each.status for each in results] == ["completed", "paused", "paused", "paused"]
    assert len(judge.requests) == 27  # of 110 tokens each
    last = results[-1].run_id
    assert (evaluate(resume=last).status, len(judge.requests)) == ("paused", 27)
    resumed = evaluate(resume=last, **{cap: amount * 2})
    assert (resumed.status, len(judge.requests)) == ("completed", 47)


def test_a_cap_holds_for_a_whole_command(judge, gradewell, write_rows):
    models = [word for name in "abcd" for word in ("--model", name)]
    flags = ["--model-url", judge.url, "--prompt", "{{response}}", "--token-budget", 3000]
    done = gradewell("run", write_rows(rows(20)), *models, *flags)
    assert (done.code, len(judge.requests)) == (3, 27)
    assert "With the runs that were started with it, it has spent 2,970" in done.err
