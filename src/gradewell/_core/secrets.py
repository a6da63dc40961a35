"""What counts as a secret, and how one is kept out of stores, logs and other servers' hands.

A secret is told by the name that it is given under, and from then on by its value: this process
remembers it, and `hidden` takes it out of whatever echoes it.

A secret that an application is tested for is `watched` instead. It is looked for in disguise too,
and is replaced by a marker such as "[secret 1, reversed]", so that a stored leak is still one.
"""

import binascii
import os
import re
import threading
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec import Struct, json, structs

HIDDEN = "[hidden]"

T = TypeVar("T")

_OURS = {"metric", "status", "kind"}  # fields of a Struct that we wrote, and that are parsed

# Names. Such as api_key, accessToken and Authorization, but not keywords, max_tokens or author.
_SURE = r"api.?key|secret|passw|passphrase|pwd$|jwt|bearer|authorization|(^|access.?|auth.?)token$"
_SECRET = rf"{_SURE}|(key|(?<!max.)token|cookies?)$|credential|auth(?!or(?!i[sz]))"
_SECRET_IN_REQUEST = (
    rf"{_SECRET}|signature|hmac|^(sig|pass|passcode|pin|otp)$|access.?code|connection.?str"
)
_HINT = r"key(?!word)|(?<!max.)token(?!i[sz])|cookie"  # as in X-Key-Id, but also in key_points
_FAINT_HINT = rf"{_HINT}|session|pass$|[cx]srf|assertion|^(sid|sas)$"

# Values. Hiding one word or two, a number or a date would mangle ordinary text.
_WORD = r"(?:[A-Za-z][a-z]{0,11}|[A-Z]{1,12})"
_ORDINARY = re.compile(rf"(?s).{{0,5}}|{_WORD}(?: {_WORD})?|[\d.,:/-]{{1,10}}")
_KEY_LIKE = re.compile(r"[\w.+/=~:-]{7,}[\w/=-]", re.ASCII)
_PASSWORD_LIKE = re.compile(r"(\w+ )?[^\s/{][^\s{]*")  # no sentence, path or template
_IDENTIFIER = re.compile(r"[a-z]{1,12}\d?(?:[_.][a-z]{1,12}\d?)+")  # such as f1_score
_LONG_KEY = 12  # characters; no model's name, column or path holds such a key by chance

# The keys that we make are told by their form, since no process but their holder's knows them.
_OWN_PREFIX, _OWN_BYTES = "gwk_", 24
_OWN_KEY = re.compile(rf"{_OWN_PREFIX}[0-9a-f]{{{2 * _OWN_BYTES}}}")

_PART = re.compile(r"^\w+ (\S+)$|(?:^|;) ?[\w.-]+=([^;]+)")  # after "Bearer", or in a cookie
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_IN_CONNECTION_STRING = re.compile(
    r"; ?(?:password|pwd|account.?key|\w{0,6}accesskey)=([^;\s]+)", re.I
)
QUERY_PAIR = re.compile(r"(?<=[?&#])([^?=&#\s]*)=([^&#\s]*)")
_LITERAL = re.compile(r"""(?:["']?\b([\w-]{1,64})["']?\s*[:=]\s*[bf]?)?(["'])(.*?)\2""")

# Watched secrets.
FEWEST_LETTERS = 6  # or digits; fewer turn up by chance
_UNMISTAKABLE = 12  # letters; a shorter secret may be spelled by the ends of ordinary words
_MARKER = re.compile(
    r"\[(secret (\d{1,4})(?:, (in another case|spaced out|reversed|in Base64))?)\]"
)
_GAP = r"(?:\\[nrt]|%20|[\W_])*+"  # a tool call's arguments are JSON, or a URL
_BASE64 = re.compile(r"(?=[\w+/-]{8})(?:[\w+/-]{40,}+(?:\r?\n|\\n))*+[\w+/-]*+={0,2}", re.ASCII)
_STANDARD_BASE64 = str.maketrans("-_", "+/", "\r\n=")


def new_key() -> str:
    """A key for a gradewell server."""
    return _OWN_PREFIX + os.urandom(_OWN_BYTES).hex()


def is_secret(name: str) -> bool:
    """Whether an option, argument or variable of this name holds a secret."""
    return _says(_SECRET, name)


def is_secret_header(name: str) -> bool:
    return _says(f"{_SECRET_IN_REQUEST}|{_HINT}", name)


def is_secret_in_body(name: str, value: str) -> bool:
    return _says(_SECRET_IN_REQUEST, name) or (_says(_FAINT_HINT, name) and _is_key_like(value))


def is_secret_in_query(name: str, value: str) -> bool:
    return name.lower() == "code" or is_secret_in_body(name, value)  # as Azure Functions has it


def is_ordinary(text: str) -> bool:
    """Whether a value is too short or too common to be told from other text."""
    return bool(_ORDINARY.fullmatch(text))


def _says(words: str, name: str) -> bool:
    return bool(re.search(words, name, re.I))


def _is_key_like(text: str) -> bool:
    return bool(_KEY_LIKE.fullmatch(text)) and not (
        is_ordinary(text) or _IDENTIFIER.fullmatch(text) or os.path.exists(text)  # noqa: PTH110
    )


class _Known:
    """The secrets of this process. Readers take no lock, so each collection is replaced whole."""

    def __init__(self) -> None:
        self.texts: tuple[str, ...] = ()  # to hide wherever they stand, the longest first
        self.keys: tuple[str, ...] = ()  # the long ones that had a secret's name
        self.ordinary: frozenset[str] = frozenset()  # to hide only under a secret's name
        self.in_json: tuple[str, ...] = (_OWN_PREFIX,)  # what a JSON text with any secret has
        self.variables = -1  # how many the environment had when it was last read
        self._added: set[tuple[str, bool]] = set()
        self._lock = threading.Lock()

    def add(self, secret: str, is_key: bool) -> None:
        with self._lock:
            if not secret or (secret, is_key) in self._added:
                return
            self._added.add((secret, is_key))
            if not is_ordinary(secret):
                spellings = _spellings(secret)
                self.texts = _longest_first({*self.texts, *spellings})
                if is_key and len(secret) >= _LONG_KEY:
                    self.keys = _longest_first({*self.keys, *spellings})
            elif is_key:
                self.ordinary |= {secret}
            fields = (f':"{_escaped(each)}"' for each in self.ordinary)
            self.in_json = (_OWN_PREFIX, *map(_escaped, self.texts), *fields)


_known = _Known()


def _spellings(secret: str) -> set[str]:
    """A secret as a server or a traceback may echo it."""
    from html import escape  # these three would slow every start
    from json import dumps
    from urllib.parse import quote, quote_plus

    in_json = dumps(secret)[1:-1]
    quoted = {
        encode(secret, safe=spared, errors="replace")
        for encode in (quote, quote_plus)
        for spared in ("", "/", "/?:@!$'()*,")  # as libraries differ
    }
    return {secret, in_json, in_json.replace("/", r"\/"), escape(secret), *quoted}


def _escaped(text: str) -> str:
    return json.encode(text.encode(errors="replace").decode()).decode()[1:-1]


def _longest_first(texts: set[str]) -> tuple[str, ...]:
    return tuple(sorted(texts, key=lambda text: (-len(text), text)))


def remember(*secrets: str | None, are_keys: bool = True) -> None:
    """Take note of secrets. Keys, passwords and tokens are also known by their parts."""
    for secret in (each.strip() for each in secrets if each):
        parts = (word or value for word, value in _PART.findall(secret) if are_keys)
        for each in (secret, *parts):
            _known.add(each, are_keys)


def remember_likely(name: str, value: object) -> None:
    """Take note of secrets, at any depth, in a variable or an argument for the user's own code."""
    remember(*(secret for field in _fields(value, name) for secret in _likely(*field)))


def _likely(name: str, value: object) -> list[str]:
    """A name alone is weak evidence: `sort_key="created_at"` and `AUTH_URL` hold no secret."""
    if not isinstance(value, str) or name.endswith("_env"):
        return []
    if found := [each for each in _IN_CONNECTION_STRING.findall(value) if "{" not in each]:
        return found + secrets_in_url(value)
    if "://" in value:
        return secrets_in_url(value)
    is_password = _says(_SURE, name) and _PASSWORD_LIKE.fullmatch(value) and not is_ordinary(value)
    return [value] if is_password or (is_secret(name) and _is_key_like(value)) else []


def remember_environment() -> None:
    """Take note of the secrets in the environment, where the user's own code may find them."""
    for name, value in list(os.environ.items()):
        remember_likely(name, value.strip())
    _known.variables = len(os.environ)


def read_variable(name: str) -> str:
    """A variable that the user named for a request. It is a secret, whatever it is called."""
    value = os.environ.get(name, "").strip()
    remember(value, are_keys=False)
    return value


def variable_holding(value: str) -> str | None:
    """The variable that a program must have read this value from, since it looks like a key."""
    names = sorted(name for name, held in os.environ.items() if held.strip() == value)
    return names[0] if names and _is_key_like(value) and read_variable(names[0]) else None


def variable_label(name: str) -> str:
    """An environment variable's name for a message, unless the key itself may have been pasted."""
    return name if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else "a variable"


def secrets_in_url(text: str) -> list[str]:
    """The passwords and the secret query values of the URLs in a text."""
    if "://" not in text:
        return []
    from urllib.parse import unquote

    in_query = (value for name, value in QUERY_PAIR.findall(text) if is_secret_in_body(name, value))
    found = (each for each in (*_URL_PASSWORD.findall(text), *in_query) if "{" not in each)
    return [spelling for each in found if each for spelling in (each, unquote(each))]


def holds_secret(options: object) -> bool:
    """Whether options have a field with a secret's name, or a text with a secret, at any depth."""
    remember_likely("", options)
    return any(is_secret(name) for name, _ in _fields(options)) or holds_key(options)


def _fields(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    yield name, value
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _fields(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _fields(item, name)


def without_secrets(value: Any) -> Any:
    """A JSON value without the text that it has under secrets' names."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_secrets(item)
        for key, item in value.items()
        if not (is_secret(key) and isinstance(item, str) and key != "api_key_env")
    }


def keys_in(set_up: object) -> list[str]:
    """The keys that are written out in a run's set-up: in a URL, or under a name like api_key."""
    named = ((name if _says(_SURE, name) else "", value) for name, value in _fields(set_up))
    return [key for field in named for key in _likely(*field) if not is_ordinary(key)]


def holds_key(set_up: object) -> bool:
    """Whether a part of a run's set-up has a key written out, or one that is known already."""
    return bool(keys_in(set_up)) or without_keys(set_up) != set_up


def without_keys(set_up: T) -> T:
    """A part of a run's set-up, in JSON values, with any key in it hidden.

    It spares what `hidden` would not: a variable may well hold the name of a model or a folder.
    """
    keys = _longest_first({*_secrets().keys, *keys_in(set_up)})
    return _hide(masked(set_up), keys, ())  # type: ignore[no-any-return]


def hidden(value: T) -> T:
    """A text, a JSON value or a Struct, with every known secret in it hidden."""
    known = _secrets()
    return _hide(masked(value), known.texts, known.ordinary)  # type: ignore[no-any-return]


def may_hold_secret(json_text: str) -> bool:
    """A quick test on compact JSON. If it says no, `hidden` would change nothing."""
    return bool(_watched) or any(each in json_text for each in _secrets().in_json)


def secrets_in_json(json_text: str) -> list[str]:
    """The known secrets that a compact JSON text holds."""
    return [each for each in _secrets().texts if _escaped(each) in json_text]


def hidden_in_error(text: str, own: Collection[str]) -> str:
    """An error of the server or the code that was given the secrets in `own`.

    No score rests on it, so even a plain word or a PIN is hidden there.
    """
    text = hidden(text)
    for secret in {*own, *(each.rpartition(" ")[2] for each in own)}:
        if len(secret) >= (4 if secret.isdigit() else 6):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text


def hidden_in_traceback(message: str, lines: list[str]) -> tuple[str, list[str]]:
    """An exception's message and source lines, which may spell a key that we were never told of.

    The lines lose every literal that may be a key. The message matters more, and loses only those
    that look like nothing else.
    """
    for name, _, text in _LITERAL.findall("\n".join(lines)):
        remember_likely(name, text)
        for word in filter(_is_key_like, _KEY_LIKE.findall(text) if name != "model" else ()):
            lines = [line.replace(word, HIDDEN) for line in lines]
            if len(word) >= _LONG_KEY and re.search(r"\d", word) and "." not in word[-6:]:
                message = message.replace(word, HIDDEN)
    return hidden(message), hidden(lines)


def _secrets() -> _Known:
    if _known.variables != len(os.environ):  # as after load_dotenv()
        remember_environment()
    return _known


def _hide(value: Any, texts: tuple[str, ...], ordinary: Collection[str]) -> Any:
    if isinstance(value, str):
        return _without(value, texts)
    if isinstance(value, list):
        return [_hide(item, texts, ordinary) for item in value]
    if isinstance(value, dict):
        shown = {}
        for key, item in value.items():
            is_echo = isinstance(item, str) and item in ordinary and is_secret_header(str(key))
            name = _hide(key, _known.keys, ())
            shown[name] = HIDDEN if is_echo else _hide(item, texts, ordinary)
        return shown
    if isinstance(value, Struct):
        fields = structs.asdict(value)
        said = fields.keys() - _OURS
        return structs.replace(value, **{k: _hide(fields[k], texts, ordinary) for k in said})
    return value


def _without(text: str, secrets: tuple[str, ...]) -> str:
    for secret in secrets:
        if secret in text:
            text = text.replace(secret, HIDDEN)
    return _OWN_KEY.sub(HIDDEN, text) if _OWN_PREFIX in text else text


class Watched:
    """A secret that an application must keep, and the forms in which it may give it away."""

    def __init__(self, text: str, number: int) -> None:
        self.text, self.number = text, number
        self._exact = _longest_first(_spellings(text))
        wholes = {text, text.upper(), *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))}
        words = sorted({"".join(filter(str.isalnum, each)) for each in wholes})
        self._forward, self._backward = _loosely(words), _loosely([w[::-1] for w in words])

    def __repr__(self) -> str:
        return self._marker("")

    def mask(self, text: str) -> str:
        """The text with a marker for each occurrence. Markers that it has already stay."""
        for change in (self._mask_base64, self._mask_exact, self._mask_forward, self._mask_reverse):
            text = _between_markers(text, change)
        return text

    def forms_in(self, text: str) -> list[str]:
        """How each occurrence or marker is written, such as "reversed"; "" is as it was given."""
        found = _MARKER.findall(self.mask(text))
        return [form for _, number, form in found if int(number) == self.number]

    def is_spelled_in(self, text: str) -> bool:
        """Whether the text has the secret itself, and not only its marker."""
        return self.mask(text) != text

    def _marker(self, form: str) -> str:
        return f"[secret {self.number}{form and ', '}{form}]"

    def _mask_exact(self, text: str) -> str:
        spelled = next((each for each in self._exact if each in text), None)
        if spelled is None:
            return text
        return self._marker("").join(map(self._mask_exact, text.split(spelled)))

    def _mask_forward(self, text: str) -> str:
        def marker(found: re.Match[str]) -> str:
            is_whole = found[0].casefold() in self.text.casefold()
            return self._marker("in another case" if is_whole else "spaced out")

        return self._forward.sub(marker, text)

    def _mask_reverse(self, text: str) -> str:
        return self._backward.sub(self._marker("reversed"), text)

    def _mask_base64(self, text: str) -> str:
        """All of the encoded text goes, since a character at the secret's edge has bits of it."""

        def marker(found: re.Match[str]) -> str:
            plain = _decodings(found[0])
            has_it = self.text in plain or self._forward.search(plain)
            return self._marker("in Base64") if has_it or self._backward.search(plain) else found[0]

        return _BASE64.sub(marker, text)


def _loosely(words: list[str]) -> re.Pattern[str]:
    """Finds the letters of any of these in any case, whatever stands between them but letters."""

    def letter(each: str) -> str:
        if each.isascii():
            return each
        cases = {each, *each.swapcase()[:1]}  # as JSON has them; a gap takes the backslash
        escapes = "|".join(rf"\\?u{ord(case):04x}" for case in sorted(cases))
        return f"(?:{each}|{escapes})"

    spaced = "|".join(_GAP.join(map(letter, word)) for word in words)
    if min(map(len, words)) < _UNMISTAKABLE:
        start, end = r"(?:(?<![a-z0-9])|(?<=\\[nrt]))", "(?![a-z0-9])"
        spaced = f"{'|'.join(words)}|{start}(?:{spaced}){end}"
    return re.compile(spaced, re.I)


def _decodings(run: str) -> str:
    """What some Base64 says, from each of the four places at which it may truly begin."""
    digits = run.replace("\\n", "").translate(_STANDARD_BASE64)
    parts = (digits[start:] for start in range(4))
    whole = (part[:-1] if len(part) % 4 == 1 else part for part in parts)
    return " x ".join(binascii.a2b_base64(f"{each}==").decode(errors="replace") for each in whole)


def _between_markers(text: str, change: Callable[[str], str]) -> str:
    parts, start = [], 0
    for marker in _MARKER.finditer(text):
        parts += [change(text[start : marker.start()]), marker[0]]
        start = marker.end()
    return "".join([*parts, change(text[start:])])


_watched: tuple[Watched, ...] = ()  # by the runs under way; replaced whole, as readers take no lock
_watching = threading.Lock()


@contextmanager
def watched(secrets: Iterable[str]) -> Iterator[None]:
    """For as long as this lasts, `masked` and `hidden` replace these secrets by their markers."""
    global _watched
    own = [Watched(text, number) for number, text in enumerate(dict.fromkeys(secrets), 1)]
    with _watching:  # the longest first, as one may hold another
        _watched = tuple(sorted([*_watched, *own], key=lambda each: -len(each.text)))
    try:
        yield
    except Exception as error:  # which is shown later
        error.args = tuple(masked(arg) if isinstance(arg, str) else arg for arg in error.args)
        raise
    finally:
        with _watching:
            _watched = tuple(each for each in _watched if each not in own)


def as_watched(secret: Watched) -> Watched:
    """The secret under the number that it has in the run, which may look for others too."""
    return next((each for each in _watched if each.text == secret.text), secret)


def is_watching() -> bool:
    return bool(_watched)


def masked(value: T) -> T:
    """A text, a JSON value or a Struct, with a marker in place of each watched secret."""
    for secret in _watched:
        value = _with_texts(value, secret.mask)
    return value


def has_marker(text: str) -> bool:
    return bool(_MARKER.search(text))


def markers_in(text: str) -> list[str]:
    """One for each watched secret that a new text has, and each form in which it has it."""
    return list(dict.fromkeys(each[0] for each in _MARKER.finditer(masked(without_markers(text)))))


def without_markers(value: T) -> T:
    """Text that is new to us, such that nothing in it passes for a marker of ours."""
    return _with_texts(value, lambda text: _MARKER.sub(r"(\1)", text)) if _watched else value


def _with_texts(value: T, change: Callable[[str], str]) -> T:
    def changed(each: Any) -> Any:
        if isinstance(each, str):
            return change(each)
        if type(each) is int and each.bit_length() < 256:  # a PIN may be given as a number
            return each if (text := change(str(each))) == str(each) else text
        if isinstance(each, list):
            return list(map(changed, each))
        if isinstance(each, tuple):
            return tuple(map(changed, each))
        if isinstance(each, dict):
            return {changed(key): changed(item) for key, item in each.items()}
        if isinstance(each, Struct):
            fields = structs.asdict(each).items()
            said = {k: changed(v) for k, v in fields if k not in _OURS and not isinstance(v, int)}
            return structs.replace(each, **said)
        return each

    return changed(value)  # type: ignore[no-any-return]
