"""Running on a server, and carrying finished runs to and from it."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import structs

from gradewell._api.client import Client, ServerAwayError
from gradewell._api.result import EvaluationResult
from gradewell._api.running import showing_if
from gradewell._core.errors import InputError, RunStoppedError
from gradewell._core.secrets import holds_key
from gradewell._core.step import Step
from gradewell._data.dataset import Dataset, load_dataset
from gradewell._data.mapping import parse_reference
from gradewell._data.readers import Source, read_text
from gradewell._data.readers.files import source_of
from gradewell._engine.definition import Definition, Entry
from gradewell._engine.job import DEFAULT_MAPPING, TARGET_MAPPING, Job, stored_in
from gradewell._engine.runner import Runner
from gradewell._evaluators.entries import parse_entry
from gradewell._prompts.untrusted import parse_untrusted_prompty
from gradewell._reports.gates.conditions import parse_gates
from gradewell._reports.run import StoredRun
from gradewell._store import Location, Store
from gradewell._store.archive import archive_of, restore
from gradewell._targets.model import read_prompt

_POLL_SECONDS = 0.25
_LONGEST_OUTAGE = 300  # seconds; a server that restarts goes on with its runs
_MODEL_KEYS = ("judge", "model", "embedding_model")


def push(run: EvaluationResult | str, server: str, *, store: Location = None) -> str:
    """Copy a finished run to a server, for the team to see. Returns the URL of its page there.

    The run stays in the local store, whatever happens, and may be pushed again.

    Args:
        run: A result, or a run's id or name.
        server: The server's URL. Its key goes in GRADEWELL_API_KEY.
        store: The folder or PostgreSQL URL that has the run. By default, the usual store.
    """
    client = Client(server)
    with Store(store, create=False) as opened:
        found = opened.runs.find(run if isinstance(run, str) else run.run_id)
        client.get("/health")  # a wrong key is better learnt before a large upload
        try:
            client.upload("/archives/uploads", archive_of(opened, found))
        except RunStoppedError as error:
            raise ServerAwayError(f"{error} The run is still here; push it again later.") from None
    return client.run_url(found.id)


def runs_from(
    server: str,
    options: Definition,
    job: Job,
    evaluators: dict[str, Any],
    target: Any,
    store: Location,
    runner: Runner,
    *,
    progress: bool,
) -> Generator[StoredRun, None, None]:
    """evaluate() on a server. The job has its data and mappings, but no steps."""
    if job.resume or job.data is None:
        raise InputError("A run on a server needs data. The server resumes its runs by itself.")

    def mapped(name: str, entry: Entry) -> Entry:
        return entry | {"map": _as_written(job.mappings[name])} if name in job.mappings else entry

    targets = [] if target is None else target if isinstance(target, list | tuple) else [target]
    definition = structs.replace(
        options,
        evaluators={name: mapped(name, _entry(name, each)) for name, each in evaluators.items()},
        target=[mapped(TARGET_MAPPING, _entry("The target", each)) for each in targets] or None,
        map=_as_written(job.mappings.get(DEFAULT_MAPPING, {})),
    )
    client = Client(server)
    for run_id in start_runs(client, definition, job.data, Path()):
        with followed(client, run_id, store, runner, progress=progress) as scored:
            yield scored


def _as_written(mapping: dict[str, Any]) -> dict[str, Any]:
    """A Python mapping as a definition's `map`, where bare text would name a column."""
    return {
        key: value if parse_reference(value) else {"literal": value}
        for key, value in mapping.items()
    }


def start_runs(
    client: Client,
    definition: Definition,
    data: Source,
    folder: Path,
    check: Callable[[Dataset], None] = lambda rows: None,
) -> list[str]:
    """Queue a definition's runs. Rows are checked and sent along, unless they are the server's."""
    gates = (
        parse_gates(definition.gates, has_baseline=definition.baseline is not None)
        if definition.stop_early
        else []
    )
    if any(gate.subject == "regression" for gate in gates):
        raise InputError(
            "The server does not have the baseline, so it cannot stop early. Run it here, or "
            "leave --stop-early or stop_early out."
        )
    asked = structs.replace(
        definition,
        data="",
        evaluators={
            name: _inlined(name, each, folder) for name, each in definition.entries().items()
        },
        target=_with_prompts(definition.target, folder),
        # The server refuses a mistaken one before the run. All are applied here, once it is back.
        gates=[
            each.text
            for each in parse_gates(definition.gates, has_baseline=True)
            if each.subject != "regression"
        ],
        baseline=None,
    )
    _refuse_secrets(asked)
    client.get("/health")
    with contextlib.ExitStack() as stack:
        rows: Iterator[bytes] = iter(())
        picked: dict[str, list[str]] = {}
        if stored := stored_in(data, folder):
            asked = structs.replace(asked, data=str(stored))
        else:
            dataset = stack.enter_context(
                load_dataset(
                    source_of(data, folder),
                    where=asked.conditions,
                    limit=asked.limit,
                    sample=asked.sample,
                    skip_bad_rows=asked.skip_bad_rows,
                )
            )
            check(dataset)
            # As a limit, so that gates know that the other rows were left out on purpose.
            is_cut = dataset.row_count in (asked.limit, asked.sample)
            limit = dataset.row_count if is_cut else None
            picked = {"picked_by": asked.conditions} if asked.conditions else {}
            label = Path(dataset.label).name
            asked = structs.replace(asked, data=label, where=[], limit=limit, sample=None)
            # A stand-in for each bad row, so that the server counts it too.
            rows = chain([b'{"unreadable"}'] * dataset.bad_rows, dataset.lines())
        first = msgspec.json.encode(msgspec.to_builtins(asked) | picked)
        lines = (line + b"\n" for line in chain([first], rows))
        return [run["id"] for run in client.upload("/runs/uploads", lines)["data"]]


def _refuse_secrets(asked: Definition) -> None:
    """The server would refuse these too, but only once it had seen them."""
    targets = asked.target if isinstance(asked.target, list) else [asked.target]
    has_address = any(isinstance(each, dict) and "url" in each for each in targets)
    has_headers = b'"extra_headers":' in msgspec.json.encode(asked)
    if has_address or has_headers or holds_key(msgspec.to_builtins(asked)):
        raise InputError(
            "A run on a server holds no address and no key: its models and targets are the "
            "server's, by name. Name those, or run here and push the result."
        )


def _inlined(name: str, written: Entry, folder: Path) -> Entry:
    """A rubric on this machine travels as its text."""
    entry = parse_entry(name, written)
    if entry.kind != "rubric_file":
        return written
    rest = {key: value for key, value in written.items() if key != "use"}
    text = read_text(folder / entry.source)
    parse_untrusted_prompty(text, origin=entry.source)  # a connection in it must not travel
    return {"prompty": text, **rest}


def _with_prompts(target: Any, folder: Path) -> Any:
    """A model target's prompt files travel as their text."""
    if isinstance(target, list):
        return [_with_prompts(each, folder) for each in target]
    for name in ("system", "prompt"):
        if isinstance(target, dict) and f"{name}_file" in target and name not in target:
            target = dict(target)
            given = target.pop(f"{name}_file")
            files = given if isinstance(given, list) else [given]
            target[name] = [read_prompt(each, folder) for each in files]
    return target


def _entry(name: str, given: Any) -> Entry:
    """What evaluate() was given, as a definition's entry that names its models."""
    if isinstance(given, str | Mapping):
        return dict(given) if isinstance(given, Mapping) else {"use": given}
    entry = given.definition if isinstance(given, Step) else None
    if entry is None:
        raise InputError(
            f"{name} cannot be sent to a server: it is your own code, or holds a key. Evaluate "
            "here and push() the result, or name one of the server's models in an entry such as "
            '{"use": "relevance", "judge": "NAME"}.'
        )
    named: Entry = _with_model_names(entry)
    return named


def _with_model_names(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return list(map(_with_model_names, value))
    if not isinstance(value, dict):
        return value
    if key in _MODEL_KEYS and "name" not in value:
        return value.get("model") or value.get("azure_deployment")
    return {each: _with_model_names(item, each) for each, item in value.items()}


@contextlib.contextmanager
def followed(
    client: Client, run_id: str, location: Location, runner: Runner, *, progress: bool
) -> Iterator[StoredRun]:
    """Wait for a server's run, keeping `runner.progress` up to date, and copy it to this store."""
    cure = f"The run goes on there. Fetch it with: gradewell pull {run_id} --server {client.url}"
    try:
        with showing_if(progress, runner.progress):
            run_id = _wait(client, run_id, runner)
    except ServerAwayError as error:
        raise ServerAwayError(f"{error} {cure}") from None
    except BaseException as error:
        error.add_note(cure)
        raise
    with Store(location) as store:
        with client.download(f"/runs/{run_id}/archive") as file:
            run = restore(store, file)
        if run.status == "failed":
            raise RunStoppedError(f"Run {run.id} failed on the server: {run.stop_reason}")
        yield StoredRun(store, run, client.run_url(run.id))


def _wait(client: Client, reference: str, runner: Runner) -> str:
    last_heard = None
    while True:
        try:
            run = client.get(f"/runs/{quote(reference, safe='')}")
        except ServerAwayError:
            if last_heard is None or time.monotonic() - last_heard > _LONGEST_OUTAGE:
                raise
        else:
            last_heard, reference = time.monotonic(), str(run["id"])
            runner.progress.total, runner.progress.done = run["rows_total"], run["rows_done"]
            if run["status"] not in ("queued", "running"):
                return reference
        runner.pause(_POLL_SECONDS)
