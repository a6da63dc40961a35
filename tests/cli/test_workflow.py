"""The GitHub Actions workflow that users copy, with its steps run in a scratch repository."""

import os
from pathlib import Path

import pytest
import yaml

from tests.manual import shell, write

FILE = Path(__file__).parents[2] / "examples/github/gradewell.yml"
WORKFLOW = yaml.safe_load(FILE.read_text("utf-8"))
STEPS = [step for step in WORKFLOW["jobs"]["gate"]["steps"] if "run" in step]
GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

RIGHT = {"app.py": "def ask(query): return str(int(query) + 1)"}
WRONG = {"app.py": "def ask(query): return str(int(query) + 2)"}
EVAL = {"eval.yaml": "data: questions.csv\ntarget: app.py:ask\nevaluators: [exact_match]\n"}
GATED = {"eval.yaml": EVAL["eval.yaml"] + "gates: [exact_match>=0.9]\n"}


def data(numbers):
    return {"questions.csv": "query,ground_truth\n" + "".join(f"{n},{n + 1}\n" for n in numbers)}


def job(base, change, *, install=False, **changed):
    """The exit code of the step that failed, or 0, and the job's summary."""
    temp = Path.cwd()
    Path("repository").mkdir()
    os.chdir("repository")
    for files in (base | {"requirements.txt": ""}, change):
        write(files)
        commit = "git init -q; git add .; git -c user.name=a -c user.email=a@b.test commit -qm c"
        shell(commit, **GIT).check_returncode()
    summary = temp / "summary"
    variables = WORKFLOW["env"] | changed | GIT | {"PIP_NO_INDEX": "1", "RUNNER_TEMP": str(temp)}
    code = 0
    for step in STEPS if install else STEPS[1:]:
        if not code or step.get("if") == "${{ !cancelled() }}":
            done = shell(step["run"], **variables, GITHUB_STEP_SUMMARY=str(summary))
            print(done.stdout)
            code = code or done.returncode
    return code, summary.read_text("utf-8")


def test_a_better_app_passes_though_its_base_fails_its_own_gates():
    code, summary = job(WRONG | GATED | data(range(8)), RIGHT, install=True)
    assert code == 0
    assert summary.startswith("## pull request: gates passed")
    assert "pull request is better on 1 metric, and worse on none." in summary


def test_a_worse_app_fails_and_the_summary_says_why():
    code, summary = job(RIGHT | EVAL | data(range(8)), WRONG)
    assert code == 1
    assert summary.startswith("## pull request: gates FAILED")
    assert "exact_match went from 1.00 to 0.000" in summary


def test_both_versions_answer_the_new_data():
    code, summary = job(RIGHT | EVAL | data(range(8)), data(range(4, 14)))
    assert code == 0
    assert summary.startswith("This changes questions.csv.")
    assert "10 rows, paired by the query." in summary


def test_a_new_eval_is_held_to_its_own_gates():
    code, summary = job(WRONG, GATED | data(range(8)))
    assert code == 1
    assert summary.startswith("The base has no eval.yaml")
    assert "gates FAILED" in summary


@pytest.mark.parametrize(
    ("base", "change", "changed"),
    [
        ({"app.py": "def ask("}, RIGHT, {}),
        ({"app.py": "import os; os._exit(1)"}, WRONG, {}),
        (RIGHT, {"app.py": "import os; os._exit(0)"}, {}),
        (RIGHT, WRONG, {"DATA": "."}),
        (RIGHT, WRONG, {"DATA": ""}),
    ],
)
def test_what_was_not_compared_is_no_pass(base, change, changed):
    code, summary = job(base | EVAL | data(range(8)), change, **changed)
    assert code
    assert summary == "There is no verdict. The job's log says why.\n"


def test_the_summary_tells_of_dropped_gates_and_of_a_large_fall_that_passes():
    half = {"app.py": "def ask(query): return str(int(query) + 1 + int(query) % 2)"}
    code, summary = job(RIGHT | GATED | data(range(8)), half | EVAL)
    assert code == 0
    assert summary.startswith("This changes eval.yaml.")
    assert "But exact_match went from 1.00 to 0.500, which these rows cannot tell" in summary


def test_it_only_reads_and_no_expression_reaches_a_shell():
    assert WORKFLOW["permissions"] == {"contents": "read"}
    assert [step["name"] for step in STEPS if "${{" in step["run"]] == []
