"""The form of request that one model accepts, learned from what it refuses."""

import logging
import re
from typing import Any

from gradewell._core.chat import ChatMessage, ChatRequest, joined
from gradewell._core.errors import RunStoppedError, warn
from gradewell._core.values import as_text
from gradewell._models.connection import Connection
from gradewell._models.problems import FORMAT_WORDS, Problem
from gradewell._models.providers.base import Body

PLAIN_TEXT, JSON_OBJECT, JSON_SCHEMA = range(3)  # each falls back to the one before
CAP_NAMES = ("max_tokens", "max_completion_tokens")

_REASONING_CAP = 16_000  # thinking counts against the cap
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_LOGPROBS = ("logprobs", "top_logprobs")
_STREAMING = ("stream", "stream_options")
_FEW_ALTERNATIVES = 5  # the limit on top_logprobs of servers that allow fewer than 20
_ESSENTIAL = ("model", "messages", "tools", "tool_choice", "response_format")
_UNSUPPORTED = re.compile(
    r"unsupported|n[o']t (be )?(support|permit|allow)|unrecogni[sz]ed|unknown|unexpected"
    r"|deprecated|only the default",
    re.I,
)
# Words that refuse a parameter whatever its value. Any others may be about this value alone.
_NO_SUCH_PARAMETER = re.compile(
    r"(unsupported|unrecogni[sz]ed|unknown|unexpected).(\w+ )?(param|argument|field|name)"
    r"|extra inputs|deprecated",
    re.I,
)
_DEFAULTS = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "n": 1}
_NO_SYSTEM_ROLE = re.compile(r"system (role|message)|role.{0,40}\bsystem\b", re.I)

_log = logging.getLogger(__name__)


def format_level(parameters: Body) -> int:
    requested = parameters.get("response_format")
    kind = requested.get("type") if isinstance(requested, dict) else None
    return {"json_schema": JSON_SCHEMA, "json_object": JSON_OBJECT}.get(str(kind), PLAIN_TEXT)


def blames_format(sent: Body, problem: Problem) -> bool:
    is_named = problem.parameter == "response_format" or bool(FORMAT_WORDS.search(problem.said))
    return is_named and format_level(sent) > PLAIN_TEXT


class Dialect:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._is_reasoning = connection.options.is_reasoning_model
        newer_first = connection.is_hosted or self._is_reasoning
        self._cap_names = CAP_NAMES[::-1] if newer_first else CAP_NAMES
        self._refused = set(_SAMPLING if self._is_reasoning else ())
        if self._is_reasoning and connection.is_hosted:
            self._refused.update(_LOGPROBS)
        self._declared = frozenset(self._refused)  # by is_reasoning_model
        self._refused_values: list[tuple[str, Any]] = []
        self._warned: set[str] = set()
        self._takes_few_alternatives = False
        self._takes_system_role = True
        self._best_format = JSON_SCHEMA
        self._proven_format = PLAIN_TEXT

    def body(self, request: ChatRequest, format_limit: int) -> Body:
        """The request as this model takes it, in no better a format than `format_limit`."""
        body: Body = {}
        for name, value in request.parameters.items():
            if value is None or name in _STREAMING:
                continue
            if name in CAP_NAMES:
                body |= self._cap(value)
            elif not self._refuses(name, value):
                body[name] = value
        if self._takes_few_alternatives and _wants_many_alternatives(body):
            body["top_logprobs"] = _FEW_ALTERNATIVES
        messages = request.messages
        level = min(format_limit, self._best_format)
        if level < format_level(body):
            messages = _asking_for_json(messages, body.pop("response_format"))
            if level == JSON_OBJECT:
                body["response_format"] = {"type": "json_object"}
        body["model"] = self._connection.model
        body["messages"] = messages if self._takes_system_role else _without_system(messages)
        return body

    def require_as_set(self, request: ChatRequest, body: Body) -> None:
        """A target's parameters are what is being tested, so none may go missing unnoticed."""
        label = self._connection.label
        for name, value in request.parameters.items():
            is_kept = body.get(name) == value or (name in CAP_NAMES and body.keys() & CAP_NAMES)
            if is_kept or value in (None, _DEFAULTS.get(name)) or name in _STREAMING:
                continue
            if name not in (*self._declared, *_LOGPROBS, "response_format"):
                raise RunStoppedError(
                    f"{label} does not take {name}={as_text(value)}, which is set on the target. "
                    "Remove it, or give a value that this model takes."
                )
            if name not in self._warned:
                self._warned.add(name)
                warn(f"{label} does not take the target's {name} as it is set, and runs without.")

    def learn(self, sent: Body, problem: Problem) -> bool:
        """Give up whatever the server names as unsupported. True if there was such a thing.

        It goes by what was sent, so calls refused at the same time all learn the same.
        """
        name = _refused_parameter(sent, problem)
        if name is None and _blames_logprobs(sent, problem):
            if _wants_many_alternatives(sent):
                self._takes_few_alternatives = True
                return True
            name = "logprobs"
        if name:
            if self._refuses(name, sent[name]):
                return True
            _log.info("%s refuses %s=%s.", self._connection.label, name, sent[name])
            if name in (*_LOGPROBS, *CAP_NAMES) or _NO_SUCH_PARAMETER.search(problem.said):
                self._refused.update(_LOGPROBS if name in _LOGPROBS else [name])
            else:
                self._refused_values.append((name, sent[name]))
            return True
        has_system = any(message.get("role") == "system" for message in sent.get("messages", ()))
        if has_system and _NO_SYSTEM_ROLE.search(problem.said) and _is_unsupported(problem):
            self._takes_system_role = False
            return True
        return False

    def format_is_untried(self, sent: Body) -> bool:
        """Whether the model has yet to accept this format, which may thus explain any failure."""
        return format_level(sent) > self._proven_format

    def accepted(self, sent: Body, format_limit: int) -> None:
        """A fallback is kept only once it has helped, and never below a format that has worked."""
        self._proven_format = max(self._proven_format, format_level(sent))
        self._best_format = max(self._proven_format, min(self._best_format, format_limit))

    def _refuses(self, name: str, value: Any) -> bool:
        return name in self._refused or (name, value) in self._refused_values

    def _cap(self, tokens: Any) -> Body:
        if self._is_reasoning and isinstance(tokens, int):
            tokens = max(tokens, _REASONING_CAP)
        return next(({name: tokens} for name in self._cap_names if name not in self._refused), {})


def _is_unsupported(problem: Problem) -> bool:
    return _UNSUPPORTED.search(problem.said) is not None


def _blames_logprobs(sent: Body, problem: Problem) -> bool:
    """In whatever words: a reply can do without them."""
    is_named = "logprob" in (problem.parameter or problem.said).lower()
    return is_named and "logprobs" in sent and not blames_format(sent, problem)


def _wants_many_alternatives(body: Body) -> bool:
    wanted = body.get("top_logprobs")
    return isinstance(wanted, int) and wanted > _FEW_ALTERNATIVES


def _refused_parameter(sent: Body, problem: Problem) -> str | None:
    if not _is_unsupported(problem):
        return None  # a value out of range is the user's to correct
    optional = [name for name in sent if name not in _ESSENTIAL]
    if problem.parameter:
        return problem.parameter if problem.parameter in optional else None
    for match in re.finditer(r"""(['"`]|: )?\b(\w+)""", problem.said):
        is_set_off, word = match.groups()
        if word in optional and (is_set_off or len(word) > 4):  # "stop" and "user" are also words
            return word
    return None


def _asking_for_json(messages: list[ChatMessage], response_format: Body) -> list[ChatMessage]:
    """The prompt has to say what the format no longer does."""
    instruction = "Reply with one JSON object and nothing else."
    if schema := (response_format.get("json_schema") or {}).get("schema"):
        instruction += f" It must fit this JSON Schema: {as_text(schema)}"
    if messages and messages[0].get("role") == "system":
        content = joined(messages[0]["content"], instruction)
        return [{"role": "system", "content": content}, *messages[1:]]
    return [{"role": "system", "content": instruction}, *messages]


def _without_system(messages: list[ChatMessage]) -> list[ChatMessage]:
    """System text becomes part of the user's turn, since such models also want roles in turn."""
    folded: list[ChatMessage] = []
    for message in messages:
        if message.get("role") not in ("system", "user"):
            folded.append(message)
        elif folded and folded[-1].get("role") == "user":
            folded[-1]["content"] = joined(folded[-1]["content"], message["content"])
        else:
            folded.append({**message, "role": "user"})
    return folded
