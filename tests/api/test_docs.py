import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["evaluate.md", "evaluators.md", "from-azure.md"])
def test_each_python_example_runs_by_itself(page):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert examples
    program = "import sys\nfor example in sys.argv[1:]: exec(example, {'__name__': '__main__'})"
    done = subprocess.run([sys.executable, "-c", program, *examples], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
