"""The manual's examples run, its commands and files are valid, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from gradewell._cli.commands import app
from gradewell._core.settings import load_settings
from gradewell._engine.definition import definition_of, jobs_of
from gradewell._models.connection import UNCALLED_MODEL, resolve_connection
from gradewell._prompts.yaml_text import parse_yaml
from tests import manual
from tests.manual import FENCE, write
from tests.promises import surface

ROOT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
# What the definitions name, and leave to the reader.
READERS_FILES = {
    "app.py": "def ask(query): ...",
    "checks.py": "def length(response): ...",
    "prompt.txt": "Be right.",
    "brief.txt": "Be brief.",
    "friendly.txt": "Be friendly.",
    "manuscripts/first.txt": "A word. " * 50,
}


def blocks(page):
    return manual.blocks(PAGES[page])


def examples(page, *languages):
    return [each.text for each in blocks(page) if each.language in languages and not each.file]


def everywhere(find):
    return [
        pytest.param(found, id=f"{page}-{number}")
        for page in PAGES
        for number, found in enumerate(find(page), 1)
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")])
def test_each_python_example_runs_by_itself(page):
    write({block.file: block.text for block in blocks(page) if block.file})
    program = "import sys\nfor example in sys.argv[1:]: exec(example, {'__name__': '__main__'})"
    command = [sys.executable, "-c", program, *examples(page, "python")]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "console")])
def test_each_console_block_prints_what_it_shows(page):
    if page != "docs/tutorial.md":  # whose reader has no checkout
        shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns(".gradewell"))
    manual.follow(PAGES[page])


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("$ echo 1 of 3\n2 of ...\n", "did not print"),
        ("$ true\n$ false\n", "exited with 1"),
        ("$ true  # exits with 1\n", "exited with 0"),
        ("echo 1\n", "must come first"),
    ],
)
def test_a_console_block_that_is_untrue_is_caught(block, complaint):
    with pytest.raises(AssertionError, match=complaint):
        manual.follow(f"```console\n{block}```")


def test_no_example_hides_in_a_block_that_is_not_checked():
    unchecked = [text for page in PAGES for text in examples(page, "text", "")]
    assert [text for text in unchecked if re.search(r"^(from )?gradewell\b", text, re.M)] == []


def command_lines(page):
    script = "".join(examples(page, "sh", "bash")).replace("\\\n", " ")
    return re.findall(r"^(?:\w+=\S+ )*gradewell (.*)", script, re.MULTILINE)


@pytest.mark.parametrize("line", everywhere(command_lines))
def test_each_command_parses(line):
    command, name, words = get_command(app), "gradewell", shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        name = words.pop(0) if words and words[0] in command.commands else None
        assert name or command.name != "gradewell", "There is no such command."
        command = command.commands[name or next(iter(command.commands))]
    command.make_context(name, words)  # raises for an unknown flag or a missing argument


@pytest.mark.parametrize("text", everywhere(lambda page: examples(page, "yaml")))
def test_each_definition_can_be_built(text, monkeypatch):
    write(READERS_FILES)
    monkeypatch.setenv("APP_KEY", "unused")
    document = {"data": "rows.csv"} | parse_yaml(text, origin="eval.yaml")
    definition = definition_of(document, "eval.yaml")
    assert jobs_of(definition, Path.cwd(), connect=lambda _: resolve_connection(UNCALLED_MODEL))


def settings_files(page):
    return [text for text in examples(page, "toml") if not text.startswith("[project")]


@pytest.mark.parametrize("text", everywhere(settings_files))
def test_each_settings_file_loads(text):
    write({"gradewell.toml": text})
    settings = load_settings()
    assert settings != type(settings)(folder=settings.folder)


def anchors(file):
    """As GitHub makes them from headings. A reference gets its headings when the site is built."""
    if file.resolve() == (ROOT / "docs/reference/python.md").resolve():
        return {re.match(r"[\w.]+", line)[0] for line in surface.python_names()}
    if file.resolve() == (ROOT / "docs/reference/commands.md").resolve():
        return {line[2:].replace(" ", "-") for line in surface.commands()}
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", file.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    file = page.parent / path if path else page
    return file.exists() and (not anchor or anchor in anchors(file))


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", PAGES[page]))
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose)
    assert [link for link in links if not leads_somewhere(ROOT / page, link)] == []
