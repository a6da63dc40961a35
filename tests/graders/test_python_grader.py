import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gradewell import AzureOpenAIPythonGrader, InputError, RowError, evaluate

# Each row says what the grader is to do.
OBEDIENT = "import os, sys, time\ndef grade(sample, item):\n    return eval(item['do'])"


def python(source=OBEDIENT, **options):
    return AzureOpenAIPythonGrader(name="py", source=source, **options)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_run_reuses_a_few_processes():
    grader = {"type": "python", "source": OBEDIENT}
    result = evaluate(data=[{"do": "os.getpid()"}] * 30, evaluators={"py": grader})
    pids = {row["outputs.py.score"] for row in result["rows"]}
    assert len(pids) <= 4
    assert os.getpid() not in pids
    assert "py.pass_rate" not in result["metrics"]


def test_it_sees_sample_and_item_but_no_secrets(monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "very-secret")
    grader = python(pass_threshold=0.5)
    assert grader(do="sample['output_json']['n'] / 4", response='{"n": 2}') == {
        "type": "python",
        "name": "py",
        "score": 0.5,
        "passed": True,
    }
    assert grader(do="len(item['sample']['output_text'])", sample="abc")["score"] == 3
    assert grader(do="int('very-secret' in os.environ.values())")["score"] == 0
    assert grader(do="print('é' * 10**5) or os.write(1, b'noise')")["score"] == 5
    assert grader(do="open('left', 'w').write('x')")["score"] == 1
    assert not Path("left").exists()
    assert capfd.readouterr() == ("", "")


def test_faults_cost_one_row_each():
    grader = python(memory_mb=200)
    faults = {
        "float('nan')": "finite number",
        "True": "not True",
        "'1'": "finite number",
        "None": "not None",
        "1 / 0": r"ZeroDivisionError.*line 3",
        "sys.exit(0)": "SystemExit",
        "input()": "EOFError",
        "os._exit(7)": "status 7",
        "len(b'x' * 400 * 2**20) + time.sleep(1)": "more than 200 MB",
    }
    for do, message in faults.items():
        with pytest.raises(RowError, match=message):
            grader(do=do)
        assert grader(do="1")["score"] == 1


def test_a_timeout_costs_one_row():
    grader = python()
    result = evaluate(data=[{"do": "time.sleep(60)"}], evaluators={"py": grader}, timeout=0.5)
    assert result["rows"][0]["outputs.py.error"] == "timeout: no result within 0.5 s"
    assert grader(do="1")["score"] == 1


SPINNING = """
import os, pathlib, subprocess, sys
def grade(sample, item):
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    pathlib.Path(item["note"]).write_text(f"{os.getpid()} {helper.pid}")
    helper.wait()
"""


@pytest.mark.short_deadline
def test_a_timeout_ends_the_processes_that_it_started(tmp_path):
    note = tmp_path / "pids"
    with pytest.raises(RowError, match="timeout"):
        python(SPINNING, timeout=1)(note=str(note))
    wait_until(lambda: all(has_ended(int(pid)) for pid in note.read_text().split()))


def test_a_killed_parent_leaves_no_orphan(tmp_path):
    note = tmp_path / "pids"
    program = "import gradewell, sys\n"
    program += "gradewell.AzureOpenAIPythonGrader(name='p', source=sys.argv[1])(note=sys.argv[2])"
    command = [sys.executable, "-c", program, SPINNING, note]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as parent:
        try:
            wait_until(lambda: note.exists() and note.read_text())
        finally:
            parent.kill()
    wait_until(lambda: all(has_ended(int(pid)) for pid in note.read_text().split()))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def grade(sample, item)\n  return 1", "line 1"),
        ("x = 1\nreturn 1", "line 2"),
        ("open('ran', 'w')\ndef score(sample, item): return 1", r"no grade\(\)"),
        ("def grade(item): return 1", "two arguments"),
        ("async def grade(sample, item): return 1", "async"),
        ("#" * 300_000, "larger than 256 kB"),
    ],
    ids=range(6),
)
def test_bad_source_is_refused_without_being_run(source, message):
    with pytest.raises(InputError, match=f"source: .*{message}"):
        python(source)
    assert not Path("ran").exists()
