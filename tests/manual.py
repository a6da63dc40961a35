"""Follows a page of the manual as a reader would, in the working folder.

    python tests/manual.py docs/tutorial.md

A fenced block with a name after its language is a file. A `console` block holds `$ command` lines,
each followed by lines that it must print, in which `...` stands for whatever is left out. A command
must exit with 0, unless it ends in `# exits with N`. This needs only the standard library, so that
it can try an installed wheel.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


class Block(NamedTuple):
    language: str
    file: str
    text: str


def blocks(page):
    return [Block(*found) for found in FENCE.findall(page)]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def shell(script, **variables):
    """Runs a script with this Python's commands first on the PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        env=os.environ | {"PATH": path, "COLUMNS": "120", "PYTHONUTF8": "1"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def is_printed(line, output):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
    return any(re.search(pattern, " ".join(each.split())) for each in output.split("\n"))


def check(command, shown):
    done = shell(command)
    stated = re.search(r"# exits with (\d+)$", command)
    transcript = f"$ {command}\n{done.stdout}"
    expected = int(stated[1]) if stated else 0
    assert done.returncode == expected, f"It exited with {done.returncode}:\n{transcript}"
    missing = [line for line in shown.splitlines() if not is_printed(line, done.stdout)]
    assert not missing, f"It did not print {missing}:\n{transcript}"
    return transcript


def follow(page):
    """Every file exists from the start. One that is shown again changes at that point."""
    write({block.file: block.text for block in reversed(blocks(page)) if block.file})
    transcripts = []
    for block in blocks(page):
        if block.file:
            write({block.file: block.text})
        elif block.language == "console":
            assert block.text.startswith("$ "), f"A command must come first:\n{block.text}"
            transcripts += [check(*found) for found in COMMAND.findall(block.text)]
    return "\n".join(transcripts)


if __name__ == "__main__":
    print(follow(Path(sys.argv[1]).read_text("utf-8")))
