"""The command as a real process."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gradewell._store import Store

COMMAND = [sys.executable, "-m", "gradewell"]


def run(*arguments, text="", stdout=subprocess.PIPE, **variables):
    return subprocess.run(
        [*COMMAND, *arguments],
        input=text.encode(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | variables,
        timeout=120,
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


def test_help_has_examples_and_plain_arguments():
    text = run("run", "--help").stdout.decode()
    assert "gradewell run eval.yaml" in text
    assert "[OPTIONS] DATA..." in text
    assert "Arguments: DATA... Files," in " ".join(text.split())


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


ROWS = "query,response,ground_truth\nq,yes,yes\nr,no,yes\n"
SCORE = ("run", "-", "-e", "f1_score")
LINGERING = """
import atexit, os, threading, time
from concurrent.futures import ThreadPoolExecutor

log = open("log.txt", "w")
log.write("begun")
atexit.register(os.mkdir, "cleaned up")

def chatter():
    while True:
        print("still here")
        time.sleep(0.001)

def ask(query):
    threading.Thread(target=chatter, daemon=False).start()
    ThreadPoolExecutor().submit(time.sleep, 600)
    return "yes" if query == "q" else "no"
"""


@pytest.mark.parametrize(("gate", "code"), [("f1_score>=0.4", 0), ("f1_score>=0.9", 1)])
def test_a_command_exits_with_its_code_whatever_threads_are_left(gate, code):
    Path("app.py").write_text(LINGERING)
    done = run(*SCORE, "--target", "app.py:ask", "--gate", gate, text=ROWS)
    assert (done.returncode, b"Traceback" in done.stderr) == (code, False)
    assert Path("log.txt").read_text() == "begun"
    assert sys.platform == "win32" or Path("cleaned up").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_json_to_a_full_disk_gets_a_message():
    with Path("/dev/full").open("wb") as full:
        done = run(*SCORE, "--json", text=ROWS, stdout=full)
    assert done.returncode == 2
    assert done.stderr.endswith(b"output could not be written: No space left on device.\n")


@pytest.mark.parametrize(("gate", "code"), [("f1_score>=0.4", 2), ("f1_score>=0.9", 1)])
def test_a_closed_pipe_gets_a_message_and_costs_no_file(gate, code):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(*SCORE, "--gate", gate, "-o", "out.json", text=ROWS, stdout=writer)
    os.close(writer)
    assert done.returncode == code
    assert b"Standard output could not be written" in done.stderr
    assert json.loads(Path("out.json").read_text())["metrics"]["f1_score.f1_score"] == 0.5


@pytest.mark.parametrize("module", ["typer", "sqlalchemy"])  # before the command begins, and in it
@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("signal.raise_signal(signal.SIGINT)", "Interrupted.\n"),
        ("1 / 0", "the unexpected error above. What was stored is kept.\n"),
    ],
)
def test_ctrl_c_or_a_crash_during_the_start_is_no_failed_gate(module, code, ending, tmp_path):
    # A job in the background inherits a Ctrl-C that is ignored.
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    Path(f"{module}.py").write_text(f"{listening}\n{code}")
    done = run(*SCORE, text=ROWS, PYTHONPATH=str(tmp_path))
    assert done.returncode == 3
    assert done.stderr.decode().endswith(ending)
    assert (b"Traceback" in done.stderr) == (code == "1 / 0")


def test_code_that_exits_while_it_is_built_is_no_failed_gate(gradewell, answers):
    Path("quits.py").write_text("class Check:\n  def __init__(self): raise SystemExit(1)")
    done = gradewell("run", answers, "-e", "quits.py:Check")
    assert (done.code, done.err) == (3, "Error: Code that the command ran called sys.exit(1).\n")


@pytest.mark.parametrize("lost", [1, 100, 4096, 5000])
def test_a_store_that_lost_its_last_bytes_gets_a_message(gradewell, answers, lost):
    gradewell("run", answers, "-e", "f1_score")
    file = Path(".gradewell/gradewell.db")
    file.write_bytes(file.read_bytes()[:-lost])
    for command in ("runs", "show"):
        done = gradewell(command)
        assert (done.code, "damaged" in done.err, "Restore it" in done.err) == (2, True, True)


def run_unprivileged(*arguments):
    """Root may write to anything, unless it gives that up."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("needs setpriv when run as root")
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    return subprocess.run([*prefix, *COMMAND, *arguments], capture_output=True, text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
@pytest.mark.parametrize("endings", [[""], ["", "-wal"], ["", "-wal", "-shm"]])
def test_a_read_only_store_is_read_and_left_as_it_is(gradewell, answers, endings):
    folder = Path("a copy?")
    folder.mkdir()
    with Store() if "-wal" in endings else contextlib.nullcontext():  # which keeps runs in the log
        for name in ("old", "new"):
            gradewell("run", answers, "-e", "f1_score", "--name", name)
        for ending in endings:
            Path(shutil.copy(f".gradewell/gradewell.db{ending}", folder)).chmod(0o444)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    folder.chmod(0o555)
    commands = [("export", "new", "out.json")]
    if endings == [""]:
        commands += [("runs", "--json"), ("show", "new"), ("compare", "old", "new", "--json")]
        commands += [("explain", "new")]
        refused = run_unprivileged("run", answers, "-e", "f1_score", "--store", folder)
        assert (refused.returncode, "is read-only" in refused.stderr) == (2, True)
    for command in commands:
        done = run_unprivileged(*command, "--store", folder)
        assert json.loads(Path("out.json").read_text())["metrics"]["f1_score.f1_score"] == 0.5
        assert (done.returncode, done.stdout) == (0, gradewell(*command).out), done.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
