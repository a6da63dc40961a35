import shlex
import tomllib
from pathlib import Path

import pytest

from gradewell._core.errors import EXTRAS, missing_extra


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_command_installs_what_the_extra_holds(extra):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    packages = project["project"]["optional-dependencies"][extra]
    command = missing_extra("This", extra).rpartition(": ")[2]
    assert shlex.split(command) == ["pip", "install", *packages]
