"""WordNet 3.0 synonyms, from the table that scripts/build_wordnet.py writes.

The table is sorted lines of tab-separated fields: a word, then one field for each part of speech,
`n synonym synonym`, and for each irregular inflection, `n> base base`. It is searched as it lies,
since parsing it all would cost each worker process far more time and memory.
"""

import gzip
from bisect import bisect_right
from functools import cache
from pathlib import Path

TABLE = Path(__file__).parent / "data" / "wordnet-synonyms.tsv.gz"

_BLOCK_BYTES = 1024
_INFLECTIONS = {
    "n": (
        ("s", ""),
        ("ses", "s"),
        ("ves", "f"),
        ("xes", "x"),
        ("zes", "z"),
        ("ches", "ch"),
        ("shes", "sh"),
        ("men", "man"),
        ("ies", "y"),
    ),
    "v": (
        ("s", ""),
        ("ies", "y"),
        ("es", "e"),
        ("es", ""),
        ("ed", "e"),
        ("ed", ""),
        ("ing", "e"),
        ("ing", ""),
    ),
    "a": (("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
}
_ENDINGS = tuple({ending for endings in _INFLECTIONS.values() for ending, _ in endings})


def synonyms(word: str) -> tuple[str, ...]:
    """The other lower-case single words that share a sense with `word` or with its base form."""
    if not word.isascii():
        return ()
    entry = _entry(word)
    found: set[str] = set()
    for tag, words in entry.items():
        if tag[-1] == ">":
            for base in words:
                found.update(_entry(base).get(tag[0], ()))
        else:
            found.update(words)
    if word.endswith(_ENDINGS):
        for part, endings in _INFLECTIONS.items():
            for ending, base in () if f"{part}>" in entry else endings:
                if word.endswith(ending):
                    found.update(_entry(word.removesuffix(ending) + base).get(part, ()))
    found.discard(word)
    return tuple(found)


def _entry(word: str) -> dict[str, list[str]]:
    first_words, blocks = _blocks()
    block = blocks[bisect_right(first_words, word) - 1]
    start = block.find(f"\n{word}\t")
    if start < 0:
        return {}
    fields = block[start : block.index("\n", start + 1)].split("\t")[1:]
    return {tag: words for tag, *words in map(str.split, fields)}


@cache
def _blocks() -> tuple[list[str], list[str]]:
    """The table cut into blocks, each line between two line breaks, and each block's first word."""
    table = "\n" + gzip.decompress(TABLE.read_bytes()).decode("ascii")
    blocks = []
    start, last = 0, len(table) - 1
    while start < last:
        end = table.index("\n", min(start + _BLOCK_BYTES, last))
        blocks.append(table[start : end + 1])
        start = end
    return [block[1 : block.index("\t")] for block in blocks], blocks
