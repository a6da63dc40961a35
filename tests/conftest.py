import gc
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from gradewell._cli.commands import app
from gradewell._core import secrets
from gradewell._models import call, retries
from gradewell.testing import ScriptedJudge
from tests.stores import KINDS, empty_store

REPOSITORY = Path(__file__).parent.parent
OUR_VARIABLES = ("GRADEWELL_", "OPENAI_", "AZURE_", "OLLAMA_")
OUR_VARIABLES += ("ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_")

# Every property test draws the same examples on every machine.
settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a working folder of its own, and none of the developer's keys or settings."""
    for name in list(os.environ):
        is_ours = name.startswith(OUR_VARIABLES) and not name.startswith("GRADEWELL_TEST_")
        if is_ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setattr(secrets, "_known", secrets._Known())
    # A mock may get the port of an earlier test's, and so what was learned of that server.
    monkeypatch.setattr(retries, "_servers", {})
    monkeypatch.setattr(call, "_limiters", {})
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def judge():
    """A judge that gives 2 to any request that holds "BAD", and otherwise 5."""
    with ScriptedJudge(lambda request: 2 if "BAD" in request.text else 5) as server:
        yield server


@pytest.fixture(scope="module")  # while it is open, its thread can run no other event loop
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def gradewell():
    """Runs a command in this process. test_process.py covers the real one."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Finished(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def write_rows(tmp_path):
    def write(rows, name="data.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture
def shared():
    """Reference material that is kept beside the repository, not in it."""
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference material in ../shared")
    return folder


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("short_deadline"):  # which any stall of the machine can miss
            item.add_marker(pytest.mark.flaky(reruns=2))
    gc.collect()
    gc.freeze()  # or each full collection scans all the imported SDKs, in the middle of a test


def pytest_runtest_setup(item):
    if item.get_closest_marker("local") and not os.environ.get("GRADEWELL_TEST_LOCAL"):
        pytest.skip("run by `make test-local`")
    if item.get_closest_marker("ray") and not os.environ.get("GRADEWELL_TEST_RAY"):
        pytest.skip("run by `make test-ray`")


@pytest.fixture(params=KINDS)
def any_store(request, monkeypatch):
    """GRADEWELL_STORE names an empty store of each kind in turn."""
    with empty_store(request.param) as location:
        if request.param == "postgres":
            monkeypatch.setenv("GRADEWELL_STORE", location)
        yield location
