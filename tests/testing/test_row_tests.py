import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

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


def pytest_on_suite(*arguments):
    Path("test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp=scratch", *arguments]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False).stdout


def test_collecting_names_the_rows_and_runs_nothing():
    assert "test_suite.py::test_bot[too low]\n" in pytest_on_suite("--collect-only")
    assert not Path("calls").exists()


def test_workers_share_one_run_and_only_a_checked_row_passes():
    printed = pytest_on_suite("-p", "xdist.plugin", "-n", "2", "--junitxml=cases.xml")
    cases = ElementTree.parse("cases.xml").iter("testcase")
    failures = {case.get("name"): case.findtext("failure") for case in cases}
    passed = {name for name, why in failures.items() if why is None}
    assert passed == {"test_bot[good]", "test_bot[gates]"}, printed
    assert len(Path("calls").read_text().splitlines()) == 5

    shown = "grade failed.\n  query: too low\n  response: TOO LOW\n  grade: 2 (fail) It rambles."
    assert shown in failures["test_bot[too low]"]
    assert "ZeroDivisionError" in failures["test_bot[crash]"]
    assert "Nothing was checked" in failures["test_bot[unchecked]"]
    assert "polite failed." in failures["test_bot[rude]"]
    assert all('no column "response"' in failures[f"test_broken[{n}]"] for n in (1, 2))
