"""The command as a real process."""

import json
import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "gradewell"]


def run(*arguments, text="", **variables):
    return subprocess.run(
        [*COMMAND, *arguments], input=text.encode(), capture_output=True, env=os.environ | variables
    )


def test_data_may_come_from_standard_input():
    done = run("run", "-", "-e", "f1_score", "--json", text="response,ground_truth\nyes,yes\n")
    assert json.loads(done.stdout)["metrics"]["f1_score.f1_score"] == 1


def test_any_text_can_be_shown_in_an_ascii_locale():
    narrow = {"PYTHONIOENCODING": "ascii"}
    rows = "response,ground_truth\nПривет,Пока\n"
    assert run("run", "-", "-e", "f1_score", text=rows, **narrow).returncode == 0
    shown = run("show", **narrow)
    assert shown.returncode == 0
    assert b"Row 1" in shown.stdout


def test_help_has_examples():
    assert b"gradewell run eval.yaml" in run("run", "--help").stdout


def test_a_full_temporary_folder_gets_a_message(write_rows):
    resource = pytest.importorskip("resource")
    data = write_rows([{"response": "word " * 200, "ground_truth": "x"}] * 1000)
    done = subprocess.run(
        [*COMMAND, "run", data, "-e", "f1_score"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert done.returncode == 2
    assert b"TMPDIR" in done.stderr
