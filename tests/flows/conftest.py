import json
import textwrap

import pytest


@pytest.fixture
def write_flow(tmp_path):
    """Writes a flow's folder. JSON is YAML, so the definition is given as a dict."""

    def write(definition, files=(), name="flow"):
        kind = "flex" if "entry" in definition else "dag"
        for path, text in {f"flow.{kind}.yaml": json.dumps(definition), **dict(files)}.items():
            file = tmp_path / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path / name

    return write
