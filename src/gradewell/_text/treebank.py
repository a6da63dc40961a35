"""Penn Treebank tokens, as NLTK's `word_tokenize` gives them for ASCII text.

Each step puts spaces into the whole text, and a step's spaces are context for the later ones, so
their order matters. A substring test skips a step that has nothing to do.
"""

import re

from gradewell._text.sentences import punkt_sentences

# Patterns start with a literal and look behind afterwards, which lets `re` skip ahead quickly.
_BACKTICKS = re.compile(r"``?")
_OPENING_QUOTE = re.compile(r"""\"(?<=[ (\[{<]")|''(?<=[ (\[{<]'')""")
_OPENING_APOSTROPHE = re.compile(r"'(?<!\w')(?=\w)(?!(?i:re|ve|ll|[mtsdn])\b)")
_CLOSING_APOSTROPHE = re.compile(r"'(?<=[^']') ")
_SEPARATOR = re.compile(r"([,:])(?!\d)([,:]?)")
_DOTS = re.compile(r"\.\.+")
_SHORT_CLITIC = re.compile(r"'(?<=[^'\s]')[sSmMdD]?(?!\S)")
_LONG_CLITIC = re.compile(
    r"'(?<=[^'\s]')(?:ll|LL|re|RE|ve|VE)(?!\S)|(?:n't|N'T)(?<=[^'\s]...)(?!\S)"
)
_FUSED = re.compile(
    r"\b(can(?=not\b)|d(?='ye\b)|(?:gim|lem)(?=me\b)|gon(?=na\b)|got(?=ta\b)|more(?='n\b)"
    r"|wan(?=na(?!\S)))('?\w+)",
    re.IGNORECASE,
)
_FUSED_HINTS = ("cannot", "nna", "imme", "emme", "gotta", "'ye", "e'n")


def treebank_tokens(text: str) -> list[str]:
    # A line break joins the sentences because, unlike a space, it never makes a quote open.
    text = "\n".join(map(_mark_edges, punkt_sentences(text)))
    has_apostrophe = "'" in text
    if "`" in text:
        text = _BACKTICKS.sub(r" \g<0> ", text)
    if '"' in text or "''" in text:
        text = _OPENING_QUOTE.sub(" `` ", text)
    if has_apostrophe:
        text = _OPENING_APOSTROPHE.sub("' ", text)
    text = _SEPARATOR.sub(lambda found: f" {found[1]} {found[2]}", text)
    if ".." in text:
        text = _DOTS.sub(r" \g<0> ", text)
    text = _set_apart(text, ";@#$%&?!")
    if has_apostrophe:
        text = _CLOSING_APOSTROPHE.sub(" ' ", text)
    text = _set_apart(text, "*()[]{}<>").replace("--", " -- ")
    if has_apostrophe:
        text = text.replace("''", " '' ")
    text = text.replace('"', " '' ")
    if has_apostrophe:
        text = _LONG_CLITIC.sub(_detach, _SHORT_CLITIC.sub(_detach, text))
    if any(map(text.lower().__contains__, _FUSED_HINTS)):
        text = _FUSED.sub(r" \1 \2 ", text)
    return text.split()


def _mark_edges(sentence: str) -> str:
    """Apply the two rules that need a sentence: its opening quote and its last period."""
    if sentence[0] == '"':
        sentence = "`` " + sentence[1:]
    body = sentence.rstrip("])}>\"' ")
    if body[-1:] != "." or body[-2:] == "..":
        return sentence
    closers = sentence[len(body) :]
    if ' "' in closers or " ''" in closers:  # that quote opens, so the period is not last
        return sentence
    return f"{body[:-1]} .\n{closers} "


def _set_apart(text: str, marks: str) -> str:
    for mark in marks:
        if mark in text:
            text = text.replace(mark, f" {mark} ")
    return text


def _detach(clitic: re.Match[str]) -> str:
    return " " + clitic[0]
