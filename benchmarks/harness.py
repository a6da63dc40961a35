"""What the benchmarks that start fresh processes share: options, data and child processes."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

_PAIRS = Path(__file__).parents[2] / "shared" / "data" / "text" / "bench-pairs.jsonl"
_NLTK_PACKAGES = (
    "corpora/wordnet",
    "misc/perluniprops",
    "tokenizers/punkt",
    "tokenizers/punkt_tab",
)

Pair = dict[str, str]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default=_PAIRS,
        required=not _PAIRS.exists(),
        help="JSONL with response and ground_truth",
    )


def add_azure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--azure-python", type=_with_nltk_data, help="a Python that has azure-ai-evaluation"
    )


def _with_nltk_data(python: str) -> str:
    """The SDK downloads what it misses, and that would be timed."""
    folder = Path(os.environ.get("NLTK_DATA", ""))
    for package in _NLTK_PACKAGES:
        if not (folder / f"{package}.zip").exists():
            raise argparse.ArgumentTypeError(f"set NLTK_DATA to a folder that has {package}.zip")
    return python


def read_pairs(path: Path) -> list[Pair]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def distinct_pairs(pairs: list[Pair], count: int) -> Iterator[Pair]:
    """The pairs over and over, each text ending in its row's number, so that none comes twice."""
    for number, pair in enumerate(islice(cycle(pairs), count)):
        yield pair | {key: f"{pair[key]} {number}" for key in ("response", "ground_truth")}


def long_pair(pairs: list[Pair], words: int) -> Pair:
    return {
        key: " ".join(islice(cycle(" ".join(pair[key] for pair in pairs).split(" ")), words))
        for key in ("response", "ground_truth")
    }


def write_pairs(path: Path, pairs: Iterable[Pair]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(pair) + "\n" for pair in pairs)
    return path


@contextmanager
def started(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    """A process with an empty store, and bytecode cached as for users. It is waited for."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        environment = os.environ | {"GRADEWELL_STORE": str(Path(folder, "store"))}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        arguments = [str(part) for part in command]
        with subprocess.Popen(arguments, env=environment, stdout=log, stderr=log) as process:
            yield process
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read().decode(errors='replace')[-3000:]}")


class Cost(NamedTuple):
    seconds: float  # of CPU, with those of the children that it waited for
    megabytes: float  # at the peak, of the largest of these processes


def cost_of(process: subprocess.Popen[bytes]) -> Cost:
    """Waits for a process, which must succeed. Needs a POSIX system."""
    with process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {process.args!r}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def spread(values: Iterable[float], form: str) -> str:
    """The median, with the range if there are several values."""
    found = sorted(values)
    median = f"{statistics.median(found):{form}}"
    return f"{median} ({found[0]:{form}} to {found[-1]:{form}})" if len(found) > 1 else median
