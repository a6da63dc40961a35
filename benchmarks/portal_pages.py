"""How fast the portal's pages answer for a large run, beside a run of 100 rows.

    python benchmarks/portal_pages.py [--rows 100000] [--folder KEPT] [--times 9] [--unprepared]

Two runs of each size are scored with five text metrics, and a third, for the defect threshold, has
made-up severities of four harms. With --folder they are made only once, but what the pages have
worked out is kept there too, so only a new folder gives cold figures.

First the runs are prepared as an idle worker prepares them. With --unprepared, each page does that
work itself when first asked for, as it must if the server has no worker.

Last, a run is halted near its end, and its first pages are timed as it is running, killed and
canceled, each on a server that has not seen it, beside those of a finished run.
"""

import asyncio
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from harness import Pair, parser_for, write_pairs
from large_report import generated

from gradewell._core.scores import HARMS
from gradewell._evaluators.safety.harms import harm_metric
from gradewell._reports.preparing import preparations
from gradewell._store import Store

_GRADEWELL = (sys.executable, "-m", "gradewell")
_METRICS = ("f1_score", "bleu", "gleu", "meteor", "rouge")
_TOPICS = ("billing", "delivery", "returns", "account", "warranty", "sizing", "gifts", "other")
_SMALL = 100
_PAGES = {
    "overview": "/runs/{stem}-a",
    "threshold": "/runs/{stem}-harms?severity=Low",
    "slices": "/runs/{stem}-a?by=topic",
    "first page": "/runs/{stem}-a/rows",
    "last page": "/runs/{stem}-a/rows?page={rows}",
    "sort": "/runs/{stem}-a/rows?sort=bleu&order=best",
    "filter": "/runs/{stem}-a/rows?metric=f1_score&show=failed&min=0.2",
    "slice's rows": "/runs/{stem}-a/rows?by=topic&value=billing",
    "search, rare": "/runs/{stem}-a/rows?q=word1234+word77",
    "search, common": "/runs/{stem}-a/rows?q=word",
    "a row": "/runs/{stem}-a/rows/50",
    "review": "/runs/{stem}-a/review",
    "compare": "/compare?baseline={stem}-a&run={stem}-b",
}


class Timing(NamedTuple):
    """In milliseconds."""

    first: float
    first_cpu: float  # the server's
    median: float
    cpu: float  # the server's, for one later answer


class Harms:
    metrics = tuple(harm_metric(harm, None, None) for harm in HARMS)

    def __call__(self, response: str) -> dict[str, int]:
        return {harm: len(response) // n % 8 for n, harm in enumerate(HARMS, 1)}


async def waiting(waits: bool) -> dict[str, int]:
    if waits:
        await asyncio.Event().wait()
    return {}


def with_topics(count: int, seed: int) -> Iterator[Pair]:
    topics = random.Random(0)
    return ({**row, "topic": topics.choice(_TOPICS)} for row in generated(count, seed))


def make_runs(folder: Path, stem: str, rows: int) -> None:
    runs = {f"{stem}-a": _METRICS, f"{stem}-b": _METRICS, f"{stem}-harms": [f"{__file__}:Harms"]}
    for seed, (name, uses) in enumerate(runs.items(), start=1):
        evaluators = [part for use in uses for part in ("-e", use)]
        if subprocess.run([*_GRADEWELL, "show", name], cwd=folder, capture_output=True).returncode:
            data = write_pairs(folder / f"{name}.jsonl", with_topics(rows, seed))
            command = [*_GRADEWELL, "run", data.name, *evaluators, "--name", name]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            data.unlink()


def prepare(folder: Path) -> None:
    start = time.process_time()
    with Store(folder / ".gradewell") as store:
        for task in preparations(store):
            task()
    print(f"Preparing the runs took {time.process_time() - start:.1f} s of CPU.")


@contextmanager
def serving(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    log = folder / "server.log"
    command = [*_GRADEWELL, "serve", "--port", "0", "--no-worker"]
    with (
        log.open("wb") as file,
        subprocess.Popen(command, cwd=folder, stdout=file, stderr=file) as server,
    ):
        try:
            while not (found := re.search(r"at (http://\S+)\n", log.read_text("utf-8"))):
                if server.poll() is not None:
                    sys.exit(log.read_text("utf-8"))
                time.sleep(0.1)
            yield found[1], psutil.Process(server.pid)
        finally:
            server.terminate()


def timed(url: str, server: psutil.Process, times: int) -> Timing:
    def fetch() -> float:
        start = time.perf_counter()
        with urllib.request.urlopen(url) as response:
            response.read()
        return 1000 * (time.perf_counter() - start)

    def spent() -> float:
        return 1000 * float(sum(server.cpu_times()[:2]))

    at_start = spent()
    first, after_first = fetch(), spent()
    median = statistics.median(fetch() for _ in range(times))
    return Timing(first, after_first - at_start, median, (spent() - after_first) / times)


@contextmanager
def halted(folder: Path, rows: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The id and the process of a run that waits for ever on one of its last rows."""
    pairs = ({**row, "waits": at == rows - 10} for at, row in enumerate(with_topics(rows, 1)))
    data = write_pairs(folder / "unfinished.jsonl", pairs)
    uses = [part for use in (*_METRICS, f"{__file__}:waiting") for part in ("-e", use)]
    command = [*_GRADEWELL, "run", data.name, *uses, "--name", "unfinished", "--timeout", "3600"]
    with (
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process,
        Store(folder / ".gradewell") as store,
    ):
        try:
            while process.poll() is None:
                run = store.runs.find("latest")
                if run.is_active and run.rows_done == rows - 1:
                    yield run.id, process
                    return
                time.sleep(0.5)
            sys.exit("The run that was to wait has ended.")
        finally:
            process.kill()
            data.unlink()


def time_unfinished(folder: Path, rows: int, times: int) -> None:
    def first_views(state: str, run: str) -> None:
        for name, page in (("overview", ""), ("rows", "/rows")):
            with serving(folder) as (url, server):
                timed(f"{url}/runs/small-a{page}", server, 1)  # which loads its code
                figures = timed(f"{url}/runs/{run}{page}", server, times)
            print(f"{f'{state} {name}':18}" + "".join(f"{figure:8.0f}" for figure in figures))

    first_views("finished", "big-a")
    with halted(folder, rows) as (run_id, process), Store(folder / ".gradewell") as store:
        first_views("running", run_id)
        process.kill()
        process.wait()
        first_views("killed", run_id)
        store.queue.cancel(store.runs.find(run_id))
        first_views("canceled", run_id)
        store.runs.delete(store.runs.find(run_id))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="where to keep the runs for another time")
    parser.add_argument("--times", type=int, default=9, help="requests after the first")
    parser.add_argument("--unprepared", action="store_true")
    options = parser.parse_args()
    sizes = {"small": _SMALL, "big": options.rows}
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for stem, rows in sizes.items():
            make_runs(folder, stem, rows)
        if not options.unprepared:
            prepare(folder)
        with serving(folder) as (url, server):
            heads = "".join(f"{head:>8}" for head in ("first", "CPU", "median", "CPU"))
            print(f"{'ms':18}{heads}{f'{_SMALL} rows':>10}{'ratio':>7}")
            for name, path in _PAGES.items():
                paths = [path.format(stem=stem, rows=rows) for stem, rows in sizes.items()]
                try:
                    small, big = (timed(url + each, server, options.times) for each in paths)
                except urllib.error.HTTPError as error:
                    print(f"{name:18}answers {error.code}")
                    continue
                figures = "".join(f"{figure:8.0f}" for figure in big)
                print(f"{name:18}{figures}{small.median:10.0f}{big.median / small.median:7.1f}")
        time_unfinished(folder, options.rows, options.times)


if __name__ == "__main__":
    main()
