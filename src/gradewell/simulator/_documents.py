"""The user's documents, cut into passages that a question can be asked about."""

import heapq
import logging
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, describe_error, missing_extra, warn
from gradewell._core.files import visible_files
from gradewell._core.values import whole_text
from gradewell._data.readers import read_text
from gradewell._text.tokens import bare_words

Documents = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_HTML = (".html", ".htm", ".xhtml")
_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".pdf", *_HTML)
_NOT_CONTENT = [  # scripts, styles and hidden elements are dropped without being named
    *("nav", "[role=navigation]", "[role=search]", ".navbar", ".breadcrumb", ".breadcrumbs"),
    *("noscript", "iframe", "svg", "audio", "video"),
]
_LONGEST_PASSAGE = 2000  # characters
_SHORTEST_PASSAGE = 300  # unless the document is shorter
_NAMES_SHOWN = 5

# Where to end a passage, best first: at a heading, a paragraph, a sentence, a line, a word.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n\n(?=#{1,6} )", r"\n[ \t]*\n", r"[.?!]\s|[。！？।]", r"\n", r"\s")
]
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana and Han
_STEM = 6  # letters: a stemmer for any language
_WORDS_SOUGHT = 30  # a text's rarest; the common ones would take most of the time

# Or Python would print a line for each flaw that pypdf reads past.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


class Passage(NamedTuple):
    text: str
    source: str  # the file's path, and in a PDF its page, as in guide.pdf#page=3


class _MissingExtraError(InputError):
    pass


def read_documents(given: Documents) -> dict[str, list[Passage]]:
    """The passages of each file, by its path. A file that cannot be used is named in a warning."""
    documents: dict[str, list[Passage]] = {}
    unread: list[str] = []
    foreign: list[str] = []
    seen: set[Path] = set()
    named = dict.fromkeys(Path(path).expanduser() for path in _paths(given))
    for file in (file for path in named for file in _files(path)):
        if (real := file.resolve()) in seen:
            continue
        seen.add(real)
        if file.suffix.lower() not in _SUFFIXES or not file.is_file():
            foreign.append(f"{file} is not a text, Markdown, PDF or HTML file.")
            continue
        try:
            documents[file.as_posix()] = _passages_of(file)
        except InputError as error:
            if isinstance(error, _MissingExtraError) and file in named:
                raise
            unread.append(str(error))
    skipped = unread + foreign  # so that a folder's images do not crowd out a lost document
    notes = "".join(f"\n  {note}" for note in skipped[:_NAMES_SHOWN])
    if len(skipped) > _NAMES_SHOWN:
        notes += f"\n  ...and {len(skipped) - _NAMES_SHOWN:,} more."
    if not documents:
        raise InputError(f"There is no document to read. Give {', '.join(_SUFFIXES)} files.{notes}")
    if skipped:
        warn(f"Skipped {len(skipped):,} of {len(seen):,} files:{notes}")
    return documents


def _paths(documents: Documents) -> list[str | os.PathLike[str]]:
    is_many = isinstance(documents, Iterable) and not isinstance(documents, str)
    paths: list[Any] = list(documents) if is_many else [documents]  # type: ignore[arg-type]
    # An empty name would be the working folder, and send all of it to the model.
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
        raise InputError("documents must be the paths of files or folders.")
    return paths


def _files(path: Path) -> Iterable[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a file or a folder of documents.")
    return visible_files(path) if path.is_dir() else [path]


def _passages_of(file: Path) -> list[Passage]:
    source, suffix = file.as_posix(), file.suffix.lower()
    try:
        if suffix == ".pdf":
            texts = {f"{source}#page={n}": text for n, text in enumerate(_pdf_pages(file), 1)}
        else:
            texts = {source: _html_text(file) if suffix in _HTML else read_text(file)}
    except ImportError:
        raise _MissingExtraError(missing_extra(f"Reading {file}", "documents")) from None
    passages = [Passage(each, at) for at, text in texts.items() for each in split_passages(text)]
    if not passages:
        raise InputError(f"{file} is empty.")
    return passages


def _pdf_pages(file: Path) -> list[str]:
    import pypdf

    try:
        pages = [whole_text(page.extract_text()) for page in pypdf.PdfReader(file).pages]
    except pypdf.errors.FileNotDecryptedError:
        raise InputError(f"{file} is encrypted. Save a copy without the password.") from None
    except (
        pypdf.errors.DependencyError
    ) as error:  # the cipher of a file that is only copy-protected
        raise ImportError from error
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    except Exception as error:  # a damaged file makes pypdf raise errors of any class
        problem = f"{file} is damaged, or is no PDF ({describe_error(error)})."
        raise InputError(f"{problem} Export or download it again.") from None
    blank = [number for number, text in enumerate(pages, 1) if not text.strip()]
    cure = "A scan needs text recognition (OCR) first."
    if len(blank) == len(pages):
        raise InputError(f"{file} has no text. {cure}")
    if blank:
        share = f"{len(blank):,} of its {len(pages):,} pages"
        warn(f"{file} has no text on {share}, such as page {blank[0]}. {cure}")
    return pages


def _html_text(file: Path) -> str:
    """The page as Markdown, which keeps its headings and tables."""
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        preprocessing=PreprocessingOptions(enabled=False),  # it drops a page that is all in a form
        exclude_selectors=_NOT_CONTENT,
        strip_tags=["a"],
        skip_images=True,
        extract_metadata=False,
        compact_tables=True,
        sup_symbol="^",  # or 10 cubed would read as 103
    )
    result = convert(read_text(file), options)
    if result.warnings:  # some of the text was left out
        problem = f"{file} cannot be read whole ({result.warnings[0].message})."
        raise InputError(f"{problem} Save it as text or PDF.")
    if not (text := result.content or "").strip():
        raise InputError(f"{file} has no text. If a script fills the page, print it to PDF.")
    return text


def split_passages(text: str) -> list[str]:
    """Consecutive pieces of the text, as written, without the space around them."""
    passages, start = [], 0
    while len(text) - start > _LONGEST_PASSAGE:
        latest = min(start + _LONGEST_PASSAGE, len(text) - _SHORTEST_PASSAGE)
        end = _last_break(text, start + _SHORTEST_PASSAGE, latest)
        passages.append(text[start:end])
        start = end
    return [passage for piece in (*passages, text[start:]) if (passage := piece.strip())]


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest


class PassageIndex:
    """Finds the passages that share a text's rarer words, ranked by BM25."""

    def __init__(self, passages: Iterable[Passage]) -> None:
        self.passages = list({each.text: each for each in passages}.values())
        counts = [_terms(each.text) for each in self.passages]
        usual_length = sum(each.total() for each in counts) / len(counts) or 1
        self._weights: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for place, terms in enumerate(counts):
            damping = 0.3 + 0.9 * terms.total() / usual_length  # k1 is 1.2, and b 0.75
            for term, count in terms.items():
                self._weights[term][place] = count / (count + damping)

    def closest(self, text: str, count: int, besides: Passage) -> list[Passage]:
        found = (self._weights.get(term) for term in _terms(text))
        scores: defaultdict[int, float] = defaultdict(float)
        for weights in sorted(filter(None, found), key=len)[:_WORDS_SOUGHT]:
            rarity = math.log((len(self.passages) + 1) / (len(weights) + 0.5))
            for place, weight in weights.items():
                scores[place] += rarity * weight
        others = (place for place in scores if self.passages[place].text != besides.text)
        return [self.passages[place] for place in heapq.nlargest(count, others, scores.__getitem__)]


def _terms(text: str) -> Counter[str]:
    """Stems, or pairs of letters in a script that has no spaces."""
    terms: Counter[str] = Counter()
    for word in bare_words(text):
        if len(word) > 1 and _UNSPACED.search(word):
            terms.update(word[at : at + 2] for at in range(len(word) - 1))
        else:
            terms[word.removesuffix("s")[:_STEM]] += 1
    return terms
