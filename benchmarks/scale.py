"""`gradewell run` on ever more rows: the time, and the peak memory of all its processes together.

    python benchmarks/scale.py [--data FILE] [--rows 100000 1000000] [--output]

It scores F1 and ROUGE-L into an empty store. A million rows need about 4 GB of temporary disk
space, and 2 GB more with --output.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import harness
import psutil

_SAMPLE_SECONDS = 0.25


def _memory(pid: int) -> int:
    """The sum of resident sizes, which counts shared pages once for each process."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            total += process.memory_info().rss
    return total


def _measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    command = (sys.executable, "-m", "gradewell", "run", "-e", "f1_score", "-e", "rouge")
    peak = 0
    start = time.perf_counter()
    with harness.started(*command, *arguments) as process:
        while process.poll() is None:
            peak = max(peak, _memory(process.pid))
            time.sleep(_SAMPLE_SECONDS)
        return time.perf_counter() - start, peak / 1e6


def main() -> None:
    parser = harness.parser_for(__doc__)
    harness.add_data(parser)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--output", action="store_true", help="also export every row as JSONL")
    options = parser.parse_args()
    pairs = harness.read_pairs(options.data)
    first = None
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "pairs.jsonl")
            harness.write_pairs(data, harness.distinct_pairs(pairs, rows))
            output = ("--output", Path(folder, "result.jsonl")) if options.output else ()
            seconds, peak = _measure(data, *output)
        line = f"{rows:9,} rows: {seconds:.1f} s, {rows / seconds:,.0f} rows/s, {peak:.0f} MB"
        if first:
            line += f"; time a row x{seconds / rows / first[0]:.2f}, memory x{peak / first[1]:.2f}"
        first = first or (seconds / rows, peak)
        print(line, flush=True)


if __name__ == "__main__":
    main()
