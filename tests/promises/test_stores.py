"""Each released store opens whole. write_store.py says what is in them."""

import gzip
import json
import time
from pathlib import Path

import pytest

from gradewell import compare
from gradewell._store.schema import REVISION
from tests.promises.write_store import STORES, answer_of, served

RELEASED = sorted(path.name.partition(".")[0] for path in STORES.glob("*.db.gz"))


def unpacked(name):
    return gzip.decompress((STORES / name).read_bytes())


@pytest.fixture(params=RELEASED)
def revision(request):
    Path(".gradewell").mkdir()
    Path(".gradewell/gradewell.db").write_bytes(unpacked(f"{request.param}.db.gz"))
    return request.param


def assert_holds(now, then, where):
    """An answer may gain keys, but keeps every one that it had, with its value."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), where
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-12) if isinstance(then, float) else then), where


def test_todays_revision_has_a_store():
    assert REVISION in RELEASED


def test_a_server_gives_the_answers_that_it_gave(revision):
    with served("--no-worker") as api:
        for path, then in json.loads(unpacked(f"{revision}.json.gz")).items():
            assert_holds(answer_of(api, path), then, path)
        assert "Every branch opens at nine." in api.get("/runs/judged/rows/1").text
    with pytest.warns(match="Only judged has"):
        assert compare("judged", "repeated")["f1.f1_score"].n == 12


def test_a_run_that_was_waiting_is_carried_out(revision):
    with served() as api:
        while (run := answer_of(api, "/api/v1/runs/waiting"))["finished_at"] is None:
            time.sleep(0.1)
    assert (run["status"], run["rows_done"]) == ("completed", 12)
    assert run["metrics"]["exact.score"] == 3 / 12
