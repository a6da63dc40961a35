import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gradewell.testing._row_tests import _once

SUITE = """
from gradewell import Metric
from gradewell.testing import row_tests

def app(query):
    with open("calls", "a") as file:
        print(query, file=file)
    return {"response": query.upper()}

def grade(given):
    return {"grade": 1 / 0 if given == "crash" else given, "grade_reason": "It rambles."}

grade.metric = Metric("grade", 1, 5, threshold=3)

test_bot = row_tests(
    data=[
        {"id": "good", "query": "a", "given": 5},
        {"query": "too low", "given": 2},
        {"query": "crash", "given": "crash"},
        {"query": "unchecked", "given": None},
        {"query": "rude", "given": 5},
    ],
    target=app,
    evaluators={"grade": grade, "polite": lambda query: False if query == "rude" else None},
    gates="grade>=4 where id=good",
)
test_broken = row_tests(data=[{"id": 1}, {"id": 2}], evaluators={"f1": "f1_score"})
"""


class Worker:
    """A session of pytest in this process, which is marked and placed as xdist's workers are."""

    def __init__(self, name, *arguments):
        self.failures = {}
        Path("test_suite.py").write_text(SUITE)
        Path("scratch").mkdir(exist_ok=True)
        options = ["--disable-plugin-autoload", "--import-mode=importlib", "-pno:cacheprovider"]
        options += ["-pno:faulthandler", "--assert=plain", "--capture=no", "--rootdir=."]
        pytest.main(["test_suite.py", f"--basetemp=scratch/{name}", *options, *arguments], [self])
        del sys.modules["test_suite"]

    def pytest_collection_finish(self, session):
        session.config.workerinput = {}
        self.names = [item.name for item in session.items]

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.failures[report.head_line] = report.longreprtext if report.failed else None


def test_collecting_names_the_rows_and_runs_nothing():
    assert "test_bot[too low]" in Worker("first", "--collect-only").names
    assert not Path("calls").exists()


def test_a_worker_waits_for_the_run_that_another_is_making(tmp_path):
    waiting = []

    def run():
        waiting.append(pool.submit(_once, tmp_path, "test", lambda: {"0": "second"}))
        return {"0": "first"}

    with ThreadPoolExecutor() as pool:
        assert _once(tmp_path, "test", run) == waiting[0].result() == {"0": "first"}


def test_workers_share_one_run_and_only_a_checked_row_passes():
    failures = Worker("first", "-k", "good").failures | Worker("second", "-k", "not good").failures
    passed = {name for name, why in failures.items() if why is None}
    assert passed == {"test_bot[good]", "test_bot[gates]"}
    assert len(Path("calls").read_text().splitlines()) == 5

    shown = "grade failed.\n  query: too low\n  response: TOO LOW\n  grade: 2 (fail) It rambles."
    assert shown in failures["test_bot[too low]"]
    assert "ZeroDivisionError" in failures["test_bot[crash]"]
    assert "Nothing was checked" in failures["test_bot[unchecked]"]
    assert "polite failed." in failures["test_bot[rude]"]
    assert all('no column "response"' in failures[f"test_broken[{n}]"] for n in (1, 2))
