"""Porter's stemmer (1980), with the amendments that NLTK makes by default."""

_IRREGULAR = {
    "skies": "sky",
    "dying": "die",
    "lying": "lie",
    "tying": "tie",
    "innings": "inning",
    "outings": "outing",
    "cannings": "canning",
}
_INVARIANT = {"sky", "news", "howe", "inning", "outing", "canning", "proceed", "exceed", "succeed"}

# In each table a longer suffix comes before any shorter one that it ends with.
_COMPOUND_SUFFIXES = {
    "ational": "ate",
    "tional": "tion",
    "enci": "ence",
    "anci": "ance",
    "izer": "ize",
    "bli": "ble",
    "entli": "ent",
    "eli": "e",
    "ousli": "ous",
    "fulli": "ful",
    "ization": "ize",
    "ation": "ate",
    "ator": "ate",
    "alism": "al",
    "iveness": "ive",
    "fulness": "ful",
    "ousness": "ous",
    "aliti": "al",
    "iviti": "ive",
    "biliti": "ble",
}
_DERIVED_SUFFIXES = {
    "icate": "ic",
    "ative": "",
    "alize": "al",
    "iciti": "ic",
    "ical": "ic",
    "ful": "",
    "ness": "",
}
_LAST_SUFFIXES = dict.fromkeys(
    "al ance ence er ic able ible ant ement ment ent ou ism ate iti ous ive ize".split(),  # noqa: SIM905
    "",
)
# No rule changes a word that ends otherwise, as numbers and most short words do.
_ENDINGS = ("s", "ed", "ing", "y", "i", "e", "ll", "ion", "ator", "ful", *_LAST_SUFFIXES)


def stem(word: str) -> str:
    """The stem of a lower-case word."""
    if len(word) <= 2 or not word.endswith(_ENDINGS) or word in _INVARIANT:
        return word
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    word = _drop_participle(_drop_plural(word))
    if word.endswith("y") and len(word) > 2 and _shape(word)[-2] == "c":
        word = word[:-1] + "i"
    word = _swap_suffix(_shorten_compound(word), _DERIVED_SUFFIXES, 1)
    if word.endswith(("sion", "tion")):
        word = _swap_suffix(word, {"ion": ""}, 2)
    else:
        word = _swap_suffix(word, _LAST_SUFFIXES, 2)
    if word.endswith("e") and _measure(word[:-1]) > 0 and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word) > 1 else word


def _shape(word: str) -> str:
    """`v` for each vowel and `c` for each consonant; y is a vowel after a consonant."""
    kinds = []
    kind = "v"
    for letter in word:
        kind = "v" if letter in "aeiou" or (letter == "y" and kind == "c") else "c"
        kinds.append(kind)
    return "".join(kinds)


def _measure(word: str) -> int:
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    """Whether this is one short syllable, like "hop", whose final e is part of the stem."""
    shape = _shape(word)
    return shape == "vc" or (
        shape.count("vc") == 1 and shape.endswith("cvc") and word[-1] not in "wxy"
    )


def _drop_plural(word: str) -> str:
    if word.endswith("sses") or (word.endswith("ies") and len(word) != 4):
        return word[:-2]
    return word if word.endswith("ss") else word.removesuffix("s")


def _drop_participle(word: str) -> str:
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    root = word[:-2] if word.endswith("ed") else word.removesuffix("ing")
    if root == word or "v" not in (shape := _shape(root)):
        return word
    if root[-2:] == root[-1] * 2 and shape[-1] == "c":
        return root if root[-1] in "lsz" else root[:-1]
    return root + "e" if root.endswith(("at", "bl", "iz")) or _is_short(root) else root


def _shorten_compound(word: str) -> str:
    if word.endswith("logi"):
        return word[:-1] if _measure(word[:-3]) else word
    if word.endswith("alli") and _measure(word[:-4]):
        word = word[:-2]
    return _swap_suffix(word, _COMPOUND_SUFFIXES, 1)


def _swap_suffix(word: str, swaps: dict[str, str], min_measure: int) -> str:
    if not word.endswith(tuple(swaps)):
        return word
    suffix = next(filter(word.endswith, swaps))
    root = word.removesuffix(suffix)
    return root + swaps[suffix] if _measure(root) >= min_measure else word
