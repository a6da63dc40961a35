import contextlib
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest


@dataclass
class Running:
    process: subprocess.Popen
    log: Path
    url: str = ""


@pytest.fixture
def start(tmp_path):
    """Starts a real `gradewell` process in the test's folder, and stops it afterwards."""
    started = []

    def start(*arguments, **variables):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("wb") as file:
            command = [sys.executable, "-m", "gradewell", *map(str, arguments)]
            process = subprocess.Popen(
                command, stdout=file, stderr=file, env=os.environ | variables
            )
        started.append(process)
        return Running(process, log)

    yield start
    for process in started:
        if process.poll() is None:
            family = psutil.Process(process.pid)
            for each in (family, *family.children(recursive=True)):  # quicker than a clean stop
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait(30)


@pytest.fixture
def serve(start):
    """Starts a server on a free port. Write gradewell.toml first, if it needs one."""

    def serve(*arguments, **variables):
        port = () if "--port" in arguments else ("--port", 0)
        server = start("serve", *port, *arguments, **variables)
        while not (found := re.search(r"at (http://\S+)\n", server.log.read_text("utf-8"))):
            assert server.process.poll() is None, server.log.read_text("utf-8")
            time.sleep(0.05)
        server.url = found[1]
        return server

    return serve


@pytest.fixture
def eventually():
    def eventually(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it did not happen in time"
            time.sleep(0.05)
        return result

    return eventually


@pytest.fixture
def offer_judge(judge):
    """Makes the scripted judge the server's default, as the connection "team"."""
    Path("gradewell.toml").write_text(
        f'judge = "team"\n[connections.team]\nbase_url = "{judge.url}"\nmodel = "scripted"\n'
    )
    return judge
