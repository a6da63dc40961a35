"""Sentence boundaries, by the decision rules of Punkt (Kiss and Strunk, 2006) with fixed lists."""

import re
from itertools import pairwise


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The abbreviations that NLTK's English Punkt model knows; scores agree only if these do.
ABBREVIATIONS = _words("""
    a.a a.c a.d a.g a.h a.m a.m.e a.s a.t adm ala ariz aug ave b.f b.v bros c c.i.t c.o.m.b c.v
    calif chg cie co col colo conn corp cos ct d d.c d.h d.w dec dr e e.f e.h e.l e.m f f.g f.j feb
    fla fri ft g g.d g.f g.k ga gen h h.c h.f h.m i.m.s ill inc j.b j.c j.j j.k j.p j.r jan jr k kan
    ky l l.a l.f l.p lt ltd m m.b.a m.d.c m.j maj messrs mg mich minn mr mrs ms n n.c n.d n.h n.j
    n.m n.v n.y nev nov oct ok okla ore p p.a.m p.m pa ph.d prof r r.a r.h r.i r.j r.k r.t rep reps
    s s.a s.a.y s.c s.g s.p.a s.s sen sep sept sr st sw t t.j tenn tues u.k u.n u.s u.s.a u.s.s.r v
    va vs vt w w.c w.r w.va w.w wash wed wis yr
""")

# Capitalised, these begin a sentence even after an abbreviation: "in the U.S. The rest".
# The Punkt model decides the same for each of them.
SENTENCE_STARTERS = _words("""
    according although among both but despite does even finally he hence her here however i if in
    indeed instead it many meanwhile moreover most nevertheless nonetheless nor sales separately
    similarly since so some such the there therefore these they this though thus under were when
    which while yet your
""")

# Capitalised, these are not surnames, so a letter before them is no initial: "plan B. Then".
COMMON_WORDS = (SENTENCE_STARTERS - {"i"}) | _words("""
    a about after again all also an and another any are as at because before by can do during each
    every first for from had has have his how is its last let my next no not now of on once one only
    or other our second she that their then those three to total two was we what where who why will
    with you
""")


_EDGE = r"""[?!;:*@'"(){}\[\]‘’“”«»]"""  # never inside a word
_CLOSERS = r"""["')\]}‘’“”«»]"""
# The last possible end in a run of non-spaces, with what follows it.
_CANDIDATE = re.compile(rf"[.?!](?=({_EDGE}|\s++\S++))(?!\S*?[.?!](?:{_EDGE}|\s))")
_TRAILER = re.compile(rf"\s*+(?:{_CLOSERS}++(?:\s++|(?=--)|$))?")
_WORD_END = rf"\s|$|{_EDGE}|--|\.\."
_PIECE = re.compile(
    rf"""--+|\.\.+|[^\s("`{{\[:;&#*@)}}\],-]\S*?(?={_WORD_END}|,(?:{_WORD_END}))|\S"""
)
_NUMBER = re.compile(r"-?[.,]?\d[\d,.-]*+")
# Chinese, Japanese, Indic and Arabic marks that end a sentence wherever they stand.
_FULL_STOP = re.compile(r"""[。！？｡।॥؟۔]++[」』）”’»"')]*+""")


def split_sentences(text: str) -> list[str]:
    """The sentences of `text` as written, without the space around them.

    A line break alone does not end a sentence.
    """
    cuts = [0, *(stop.end() for stop in _FULL_STOP.finditer(text)), len(text)]
    parts = (text[start:end].strip() for start, end in pairwise(cuts))
    return [sentence for part in parts for sentence in punkt_sentences(part)]


def punkt_sentences(text: str) -> list[str]:
    """Split at `.`, `?` and `!` only. The first sentence keeps its leading space."""
    text = text.rstrip()
    sentences = []
    start = seen = 0
    for candidate in _CANDIDATE.finditer(text):
        end = candidate.end()
        word = text[seen:end].rsplit(None, 1)[-1]
        seen = end
        if _ends_sentence(word, candidate[1]) and (trailer := _TRAILER.match(text, end)):
            sentences.append(text[start : trailer.end()].rstrip())
            start = trailer.end()
    if start < len(text):
        sentences.append(text[start:])
    return sentences


def _ends_sentence(word: str, following: str) -> bool:
    if word[-1] != ".":
        return True
    bare = word[:-1]
    if len(bare) > 1 and bare.isalpha() and bare.lower() not in ABBREVIATIONS:
        return True  # the usual case, which needs no look at the next word
    return any(_breaks(*pair) for pair in pairwise(_PIECE.findall(word + following)))


def _breaks(piece: str, following: str) -> bool:
    if piece[-1] != ".":
        return piece in ("?", "!")
    bare = piece[:-1].lower()
    is_initial = len(piece) == 2 and (bare.isalpha() or bare == "_")
    capitalised = following[0].isupper()
    next_word = following.lower().removesuffix(".")
    if bare.endswith(".") or bare in ABBREVIATIONS or bare.rpartition("-")[2] in ABBREVIATIONS:
        return not is_initial and capitalised and next_word in SENTENCE_STARTERS
    if is_initial and capitalised:
        return next_word in COMMON_WORDS
    if is_initial or _NUMBER.fullmatch(bare):
        return not (following[0].islower() or following in (";", ":", ",", ".", "!", "?"))
    return True
