"""Monitors, on a clock that the tests set, and once in a real server."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
import sqlalchemy as sa
from msgspec import structs

from gradewell import evaluate
from gradewell._api.monitors import catch_up, start_monitors
from gradewell._core.errors import InputError
from gradewell._core.settings import load_settings
from gradewell._store import Store
from tests.traffic import asked_in, chat, receive

T = 1_772_323_200  # 2026-03-01T00:00Z
HOUR = 3600
USUAL = {"service": '"bot"', "every": '"1h"', "evaluators": '["relevance"]', "token_budget": 10**6}


@pytest.fixture
def store(offer_judge):
    with Store() as store:
        yield store


def write_monitor(name="live", **fields):
    lines = [f"{key} = {value}\n" for key, value in (USUAL | fields).items() if value]
    with Path("gradewell.toml").open("a") as file:
        file.writelines([f"[monitors.{name}]\n", *lines])


def started(store, **fields):
    write_monitor(**fields)
    return start_monitors(load_settings(), store, T + 10)[0]


def periods(store):
    return [asked_in(store, run) for run in reversed(store.runs.recent())]


def test_each_period_is_one_run_however_many_workers_look(any_store, store):
    receive(store, T - 1, chat(0))  # history
    monitor = started(store)
    receive(store, T, chat(1), chat(2, service="other"))
    receive(store, T + HOUR - 0.5, chat(3))
    receive(store, T + HOUR, chat(4, at=T - 9 * HOUR))  # which is late
    receive(store, T + 3 * HOUR, chat(5), chat(1))
    assert catch_up(monitor, store, T + HOUR + 59) == T + HOUR + 60
    assert periods(store) == []

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: catch_up(monitor, store, T + 5 * HOUR), range(3)))
    assert periods(store) == [[1, 3], [4], [5]]
    last = store.runs.find("live")
    assert (last.status, last.tags) == ("queued", {"monitor": "live"})
    assert last.description == "Received from 2026-03-01T03:00:00Z to 2026-03-01T04:00:00Z."

    store.runs.delete(last)
    catch_up(start_monitors(load_settings(), store, T + 6 * HOUR)[0], store, T + 7 * HOUR)
    assert periods(store) == [[1, 3], [4]]


def test_a_period_stays_due_if_its_run_is_not_stored(store):
    monitor = started(store)
    receive(store, T + 20, chat(1))

    def die(connection, cursor, statement, *rest):
        if statement.startswith("INSERT INTO runs"):
            raise MemoryError

    sa.event.listen(sa.Engine, "after_cursor_execute", die)
    try:
        with pytest.raises(MemoryError):
            catch_up(monitor, store, T + 2 * HOUR)
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", die)
    assert periods(store) == []
    catch_up(monitor, store, T + 2 * HOUR)
    assert periods(store) == [[1]]


def test_a_trace_waits_for_its_root_but_not_for_ever(store):
    monitor = started(store, every='"10s"')
    receive(store, T + 11, chat(1, parent="b" * 16), chat(2, parent="b" * 16))
    catch_up(monitor, store, T + 100)
    receive(store, T + 101, structs.replace(chat(1), span_id="b" * 16, attributes={}))
    catch_up(monitor, store, T + 200)
    assert periods(store) == [[1]]
    catch_up(monitor, store, T + HOUR)
    assert periods(store) == [[1], [2]]


def test_catching_up_is_bounded_and_says_what_it_left_out(store, caplog):
    monitor = started(store, every='"1s"')
    for n in range(27):
        receive(store, T + 10 + n * HOUR, chat(n))
    catch_up(monitor, store, T + 1000 * HOUR)
    assert periods(store) == [[n] for n in range(3, 27)]
    told = "Traces left out: 3, received from 2026-03-01T00:00:10Z to 2026-03-01T03:00:10Z"
    assert [told in run.description for run in store.runs.recent()] == [False] * 23 + [True]
    assert caplog.text.count(told) == 1


def test_a_period_that_cannot_be_scored_holds_up_no_other(store, caplog):
    monitor = started(store, sample=2, where='"session_id=a"')
    receive(store, T + 20, chat(0))
    receive(store, T + HOUR, chat(1, session="b"))
    receive(store, T + 2 * HOUR, *(chat(n, session="ab"[n % 2]) for n in range(2, 12)))
    catch_up(monitor, store, T + 4 * HOUR)
    assert periods(store) == [[6, 8]]
    [warning] = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert 'to 2026-03-01T01:00:00Z: traces:bot has no column "session_id"' in warning


def test_a_period_whose_rows_all_lack_a_column_fails_its_gates(store, serve, eventually):
    monitor = started(store, evaluators='["relevance", "retrieval"]', gates='["retrieval>=4"]')
    receive(store, T + 20, chat(1), chat(2))
    catch_up(monitor, store, T + 2 * HOUR)
    assert periods(store) == [[1, 2]]
    server = serve()
    eventually(lambda: not store.runs.find("live").is_active)
    run = httpx2.get(f"{server.url}/api/v1/runs/live", timeout=60).json()
    assert run["metrics"]["relevance.relevance"] == 5
    assert [(each["gate"], each["passed"]) for each in run["gates"]] == [("retrieval>=4", False)]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"token_budget": None}, "relevance calls a model, so each period needs a cap."),
        ({"max_cost": 1}, "input_price"),
        ({"every": '"0s"'}, 'every must be from "1s" to "366d"'),
        ({"service": None}, '"service" is missing'),
        ({"sampel": 5}, 'unknown field "sampel". Did you mean "sample"?'),
        ({"sample": -1}, "sample must be a whole number"),
        ({"evaluators": None}, "It has no evaluator."),
        ({"evaluators": '["relevence"]'}, 'Did you mean "relevance"?'),
        ({"evaluators": '["f1_score"]'}, "ground_truth"),
        ({"gates": '["fluency>=4"]'}, 'The gate "fluency>=4" cannot be checked.'),
        ({"where": '"sesion=a"'}, 'has no column "sesion"'),
    ],
)
def test_a_faulty_monitor_is_refused_at_the_start(store, fields, problem):
    with pytest.raises(InputError, match=f"(?s)monitors.live: .*{re.escape(problem)}"):
        started(store, **fields)


def test_neither_serve_nor_worker_starts_with_one(offer_judge, gradewell):
    write_monitor(token_budget=None)
    for command in (["worker"], ["serve", "--port", 0]):
        refused = gradewell(*command)
        assert (refused.code, "needs a cap" in refused.err) == (2, True)


def test_a_server_keeps_watch_and_lends_its_traces(store, serve, eventually):
    write_monitor(every='"1s"', gates='["relevance>=4"]')
    write_monitor("capped", every='"1s"', token_budget=1, concurrency=1, cache="false")
    server = serve()
    for count, answer in enumerate(["At nine.", "BAD"], start=1):
        store.traces.add(chat(count * 10 + n, answer) for n in range(3))
        eventually(lambda n=count: sum(not run.is_active for run in store.runs.recent()) == 2 * n)
    assert [run.status for run in store.runs.recent(name="capped")] == ["paused", "paused"]
    with httpx2.Client(base_url=server.url, timeout=60) as api:
        runs = [api.get(f"/api/v1/runs/{run.id}").json() for run in store.runs.recent(name="live")]
        assert [run["metrics"]["relevance.relevance"] for run in runs] == [2, 5]
        assert [run["gates"][0]["passed"] for run in runs] == [False, True]
        verdicts = [re.search(r"Gates (\w+)</h2>", api.get(run["url"]).text)[1] for run in runs]
        assert verdicts == ["failed", "passed"]
        trend = api.get("/trend", params={"tag": "monitor: live"}).text
        assert [run["id"] in trend for run in runs] == [True, True]
        assert not re.search("Changed:|>vs 1<", trend)  # new traffic has no rows to pair
    there = {"server": server.url, "store": "elsewhere", "evaluators": {"relevance": "relevance"}}
    assert evaluate(data="traces:bot", **there)["metrics"]["relevance.relevance"] == 3.5
