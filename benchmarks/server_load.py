"""The Evals API's reads while 20 runs are going, beside the same server when it is idle.

    python benchmarks/server_load.py [--store URL] [--pause 0.25] [--large-rows 100000]

Each client polls a run, then a page of its items, then the list of runs, with a pause after each.
The server, its worker, the mock judge and the clients all share this machine, on loopback.
"""

import asyncio
import contextlib
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import harness
import mock_provider
import psutil

RUNS = 20
CLIENTS = 50

_EXACT = {
    "type": "string_check",
    "name": "exact",
    "input": "{{item.response}}",
    "reference": "{{item.truth}}",
    "operation": "eq",
}
_JUDGED = {"type": "azure_ai_evaluator", "name": "fluency", "evaluator_name": "builtin.fluency"}


@contextlib.contextmanager
def serving(judge: str, store: str | None) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        settings = f'judge = "mock"\n[connections.mock]\nbase_url = "{judge}/v1"\nmodel = "mock"\n'
        Path(folder, "gradewell.toml").write_text(settings, encoding="utf-8")
        log = Path(folder, "log")
        command = [sys.executable, "-m", "gradewell", "serve", "--port", "0"]
        command += ["--store", store or "store"]
        with log.open("wb") as file, subprocess.Popen(command, cwd=folder, stderr=file) as server:
            try:
                while not (found := re.search(r"at (http://\S+)\n", log.read_text("utf-8"))):
                    if server.poll() is not None:
                        sys.exit(log.read_text("utf-8"))
                    time.sleep(0.1)
                yield found[1]
            finally:
                server.terminate()


class Api:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def call(self, path: str, body: Any = None, data: Any = None) -> Any:
        """Any status but a success raises, which ends the benchmark."""
        method = "GET" if body is None and data is None else "POST"
        async with self._session.request(method, f"/v1{path}", json=body, data=data) as response:
            response.raise_for_status()
            return await response.json()

    async def timed(self, path: str) -> float:
        start = time.perf_counter()
        await self.call(path)
        return 1000 * (time.perf_counter() - start)

    async def new_eval(self, *criteria: dict[str, str]) -> str:
        config = {"type": "custom", "item_schema": {"type": "object"}}
        made = await self.call(
            "/evals", {"data_source_config": config, "testing_criteria": criteria}
        )
        return f"/evals/{made['id']}/runs"

    async def new_run(self, runs: str, rows: int, salt: int) -> str:
        answers = (f"Order {salt}-{n} ships today." for n in range(rows))
        items = (
            {"response": text, "truth": text if n % 3 else ""} for n, text in enumerate(answers)
        )
        form = aiohttp.FormData({"purpose": "evals"})
        form.add_field("file", "\n".join(map(json.dumps, items)).encode(), filename="rows.jsonl")
        source = {"type": "file_id", "id": (await self.call("/files", data=form))["id"]}
        made = await self.call(runs, {"data_source": {"type": "jsonl", "source": source}})
        return f"{runs}/{made['id']}"

    async def statuses(self, runs: str) -> list[str]:
        return [run["status"] for run in (await self.call(f"{runs}?limit=100"))["data"]]


async def poll(
    api: Api, listing: str, runs: list[str], seconds: float, pause: float
) -> list[float]:
    end = time.monotonic() + seconds

    async def client(number: int) -> list[float]:
        run = runs[number % len(runs)]
        await asyncio.sleep(pause * number / CLIENTS)
        paths = [run, f"{run}/output_items", listing]
        times = []
        for path in itertools.islice(itertools.cycle(paths), number % 3, None):
            if time.monotonic() > end:
                break
            times.append(await api.timed(path))
            await asyncio.sleep(pause)
        return times

    return [each for times in await asyncio.gather(*map(client, range(CLIENTS))) for each in times]


async def under_load(api: Api, rows: int, seconds: float, pause: float) -> None:
    before = psutil.getloadavg()[0]
    listing = await api.new_eval(_EXACT, _JUDGED)
    runs = await asyncio.gather(*(api.new_run(listing, rows, salt) for salt in range(RUNS)))
    while "queued" in await api.statuses(listing):
        await asyncio.sleep(0.2)
    busy = await poll(api, listing, runs, seconds, pause)
    during = psutil.getloadavg()[0]
    if (going := (await api.statuses(listing)).count("in_progress")) < RUNS:
        sys.exit(f"Only {going} of {RUNS} runs lasted as long as the reads. Raise --rows.")
    while "in_progress" in (statuses := await api.statuses(listing)):
        await asyncio.sleep(1)
    idle = await poll(api, listing, runs, seconds / 2, pause)
    slow = [statistics.quantiles(times, n=20)[-1] for times in (busy, idle)]
    print(f"load average {before:.1f} before, {during:.1f} after the busy reads")
    print(f"{len(busy):,} reads, no error, with {RUNS} runs going throughout")
    print(f"median {statistics.median(busy):.0f} ms; 95th percentile {slow[0]:.0f} ms, ", end="")
    print(f"{slow[0] / slow[1]:.1f} times the idle server's {slow[1]:.0f} ms")
    print(f"{statuses.count('completed')} of {RUNS} runs completed")


async def first_and_last_page(api: Api, rows: int) -> None:
    run = await api.new_run(await api.new_eval(_EXACT), rows, RUNS)
    while (await api.call(run))["status"] in ("queued", "in_progress"):
        await asyncio.sleep(0.5)
    for items in (f"{run}/output_items?limit=20", f"{run}/output_items?limit=20&status=fail"):
        ending = await api.call(items.replace("limit=20", "limit=21") + "&order=desc")
        pages = (items, f"{items}&after={ending['last_id']}")
        turns = [[await api.timed(page) for page in pages] for _ in range(50)]
        first, last = map(statistics.median, zip(*turns, strict=True))
        which = "failed" if "status" in items else "all"
        print(
            f"{rows:,} rows, {which}: first page {first:.1f} ms, last {last / first:.2f} times that"
        )


async def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--store", help="an empty PostgreSQL database; by default, SQLite")
    parser.add_argument("--rows", type=int, default=1200, help="in each of the runs")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--pause", type=float, default=0.25)
    parser.add_argument("--large-rows", type=int, default=100_000)
    options = parser.parse_args()
    with mock_provider.running() as judge, serving(judge, options.store) as url:
        async with aiohttp.ClientSession(url) as session:
            await under_load(Api(session), options.rows, options.seconds, options.pause)
            await first_and_last_page(Api(session), options.large_rows)


if __name__ == "__main__":
    asyncio.run(main())
