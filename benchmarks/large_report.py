"""The size and speed of the HTML reports of a large run. Needs a POSIX system.

python benchmarks/large_report.py --rows 100000 --browser /usr/bin/chromium
"""

import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Pair, cost_of, parser_for, write_pairs

_WORDS = [f"word{number}" for number in range(3000)]
_LOAD = "performance.getEntriesByType('navigation')[0].loadEventEnd"
_SEARCHES = """() => ['word1234 ', 'word77 word2', 'word2999'].map(words => {
    const input = document.querySelector('input'), start = performance.now();
    input.value = words;
    input.dispatchEvent(new Event('input', {bubbles: true}));
    document.body.offsetHeight;  // waits for the layout
    return performance.now() - start;
})"""


def generated(count: int, seed: int) -> Iterator[Pair]:
    """Rows of 70 words. Only the responses depend on the seed."""
    questions, answers = random.Random(0), random.Random(seed)
    for number in range(count):
        truth, right = questions.choices(_WORDS, k=30), answers.randrange(31)
        yield {
            "id": str(number),
            "query": " ".join(questions.choices(_WORDS, k=10)),
            "ground_truth": " ".join(truth),
            "response": " ".join(truth[:right] + answers.choices(_WORDS, k=30 - right)),
        }


def gradewell(folder: Path, *arguments: str) -> str:
    """Runs a command, and says what it took."""
    command = [sys.executable, "-m", "gradewell", *arguments, "--store", "store"]
    cost = cost_of(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))
    return f"{cost.seconds:.1f} s of CPU, {cost.megabytes:.0f} MB of memory"


def in_browser(page_file: Path, browser_path: str) -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        page.goto(page_file.as_uri())
        page.wait_for_selector("summary")
        load, search = page.evaluate(_LOAD), max(page.evaluate(_SEARCHES))
    return f"loads in {load / 1000:.1f} s, slowest search {search:.0f} ms"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--browser", help="Chromium, to time the page with Playwright")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed, run in enumerate(("old", "new"), start=1):
            data = write_pairs(folder / f"{run}.jsonl", generated(options.rows, seed))
            gradewell(folder, "run", data.name, "-e", "f1_score", "-e", "rouge", "--name", run)
        page = folder / "report.html"
        for command in (["export", "old"], ["compare", "old", "new", "--output"]):
            figures = [gradewell(folder, *command, page.name)]
            figures.append(f"a file of {page.stat().st_size / 1e6:.1f} MB")
            if options.browser:
                figures.append(in_browser(page, options.browser))
            print(f"{command[0]}: {', '.join(figures)}")


if __name__ == "__main__":
    main()
