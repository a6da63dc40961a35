"""Build METEOR's synonym table, and its licence notice, from a WordNet 3.0 dict folder.

    apt-get install wordnet-base
    python scripts/build_wordnet.py /usr/share/wordnet

The same folder always gives the same table. gradewell/_text/wordnet.py describes its format.
"""

import argparse
import gzip
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gradewell._text.wordnet import TABLE

PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
NOTICE_INDENT = "  "  # each data file opens with the licence, indented and numbered


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="ascii").splitlines()


def synsets(path: Path) -> Iterator[list[str]]:
    for line in read_lines(path):
        if not line.startswith(NOTICE_INDENT):
            fields = line.split()
            names = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            yield [name.partition("(")[0] for name in names]  # "(p)" marks an adjective's position


def table(folder: Path) -> str:
    entries: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
    for tag, part in PARTS_OF_SPEECH.items():
        for names in synsets(folder / f"data.{part}"):
            # METEOR compares single lower-case tokens, which no other name can equal.
            if usable := {name for name in names if "_" not in name and name == name.lower()}:
                for name in names:
                    entries[name.lower()].setdefault(tag, set()).update(usable)
        for inflected, *bases in map(str.split, read_lines(folder / f"{part}.exc")):
            entries[inflected][tag + ">"] = set(bases)
    return "".join(
        "\t".join([word, *(" ".join([tag, *sorted(words)]) for tag, words in entry.items())]) + "\n"
        for word, entry in sorted(entries.items())
    )


def notice(folder: Path) -> str:
    lines = [line for line in read_lines(folder / "data.adv") if line.startswith(NOTICE_INDENT)]
    return "".join(line.strip().partition(" ")[2] + "\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description="Build METEOR's synonym table.")
    parser.add_argument("folder", type=Path, help="holds data.noun, noun.exc and their kin")
    folder = parser.parse_args().folder
    TABLE.write_bytes(gzip.compress(table(folder).encode("ascii"), mtime=0))
    TABLE.with_name("WORDNET-LICENSE.txt").write_bytes(notice(folder).encode("ascii"))


if __name__ == "__main__":
    main()
