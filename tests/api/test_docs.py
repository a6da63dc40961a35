import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    page.relative_to(ROOT).as_posix(): examples
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_each_python_example_runs_by_itself(page):
    program = "import sys\nfor example in sys.argv[1:]: exec(example, {'__name__': '__main__'})"
    done = subprocess.run([sys.executable, "-c", program, *EXAMPLES[page]], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
