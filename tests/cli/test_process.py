"""The command as a real process."""

import json
import os
import subprocess
import sys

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
