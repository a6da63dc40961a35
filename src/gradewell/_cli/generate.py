"""gradewell generate"""

import json
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from gradewell._cli.console import ModelKeyOption, command, tell
from gradewell._cli.exit_codes import Exit
from gradewell._core.errors import InputError
from gradewell._core.files import check_writable, replacing
from gradewell._core.values import Fields

# JSON allows these in strings, but str.splitlines() would cut a row at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


@command(
    'gradewell generate --topic "bicycle repair" -n 30 --model ollama:MODEL -o questions.jsonl',
    "gradewell generate --documents handbook/ --documents faq.md -o questions.csv",
    "gradewell generate --documents manual.pdf --kinds unanswerable,multi-hop -o questions.jsonl",
)
def generate(
    topic: Annotated[str | None, typer.Option(metavar="TEXT", help="What to ask about.")] = None,
    documents: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Text, Markdown, PDF, HTML, or a folder. Repeatable."),
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kinds",
            "--kind",
            metavar="KIND,...",
            help="Add unanswerable, multi-hop or follow-up questions, or all. Repeatable.",
        ),
    ] = None,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", help="Questions.")] = 20,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Who writes. [default: the default judge]"),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--model-url", metavar="URL", help="The model's OpenAI-compatible server."),
    ] = None,
    model_key_env: ModelKeyOption = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".jsonl or .csv. [default: standard output]"
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fixes the passages, and seeds the model.")
    ] = None,
) -> Exit:
    """Write sample questions with answers, from a topic or from your documents.

    The exit code is 3 if there are fewer distinct questions than were asked for. Those that were
    written are kept.
    """
    from gradewell._api.generate import prepare_generation
    from gradewell._core.loops import run_blocking
    from gradewell._reports.wording import counted

    generation = prepare_generation(
        topic, documents or None, count, model, url, seed, api_key_env=model_key_env, kinds=kinds
    )
    path = None if output is None else _checked_path(output, force)
    try:
        run_blocking(generation.run(lambda: tell(f"{len(generation.rows):,} of {count:,}")))
        shortfall = generation.shortfall
    except KeyboardInterrupt:
        if not generation.rows:
            raise
        shortfall = "Interrupted. The questions so far are kept."
    rows = list(generation.rows)
    if path:
        _write(rows, path)
    else:
        for row in rows:
            print(json.dumps(row))  # ASCII, so right in any locale
    counts = Counter(row["kind"] for row in rows if kinds and "kind" in row)
    shares = ", ".join(f"{number:,} {kind}" for kind, number in counts.items())
    written = counted(len(rows), "question") + (f" ({shares})" if shares else "")
    tell(f"Wrote {written}{f' to {path}' if path else ''}.")
    tell("The answers are model-written. Read them before you rely on them.")
    if "unanswerable" in counts:
        tell("An unanswerable question passes similarity only if the app says it cannot answer:")
        file = shlex.quote(str(path or "FILE"))
        tell(f"  gradewell run {file} --target app.py:ask -e similarity -e groundedness")
    if shortfall:
        tell(f"Warning: {shortfall}", "yellow")
    return Exit.INCOMPLETE if shortfall else Exit.DONE


def _checked_path(output: str, force: bool) -> Path:
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".jsonl", ".csv") or path.is_dir():
        raise InputError(f'--output must name a .jsonl or .csv file, not "{output}".')
    if path.exists() and not force:
        raise InputError(f"{path} exists already. Choose another name, or add --force.")
    check_writable(path)
    return path


def _write(rows: list[Fields], path: Path) -> None:
    from gradewell._data.readers.downloads import write_table

    with replacing(path) as file:
        if path.suffix.lower() == ".csv":
            columns = dict.fromkeys(name for row in rows for name in row)
            write_table([columns, *(map(row.get, columns) for row in rows)], file)
        else:
            for row in rows:
                file.write(json.dumps(row, ensure_ascii=False).translate(_LINE_BREAKS) + "\n")
