import json
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from gradewell._cli import app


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
def answers(write_rows):
    return write_rows(
        [
            {"query": "Opening time?", "response": "At nine.", "ground_truth": "At nine."},
            {"query": "Closing time?", "response": "BAD guess", "ground_truth": "At five."},
            {"query": "Open Sundays?", "response": "Not today.", "ground_truth": "Not Sundays."},
        ]
    )
