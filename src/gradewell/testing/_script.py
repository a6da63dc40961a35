"""What a scripted judge receives, and the ways in which it can misbehave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, Self

Hint = Literal["seconds", "milliseconds", "date", "reset", "message", "none"]


@dataclass(frozen=True, slots=True)
class ReceivedRequest:
    """A request that a scripted judge got: its `path`, `headers` and JSON `body`."""

    path: str  # with the query
    headers: Mapping[str, str]  # names match in any case
    body: dict[str, Any]

    @property
    def text(self) -> str:
        """The text of all the messages, joined by line breaks."""
        texts = []
        for message in self.body.get("messages", ()):
            content = message.get("content") or []
            if isinstance(content, str):
                texts.append(content)
            else:
                texts.extend(part["text"] for part in content if "text" in part)
        return "\n".join(texts)


@dataclass(frozen=True)
class Fault:
    """A misbehaviour. Use a named constructor, or `Fault(status, body, headers)` for any other."""

    status: int = 200
    body: str | bytes | dict[str, Any] = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    _: KW_ONLY
    _choice: dict[str, Any] | None = None  # if set, the body is a completion with this choice
    _silence: Literal["hang", "drop"] | None = None
    _retry_date_in: float | None = None  # the date is worked out when the response is sent
    _only_if: Callable[[ReceivedRequest], bool] | None = None
    _otherwise: "Step" = 5

    @classmethod
    def error(cls, status: int, message: str, **fields: Any) -> Self:
        """An error in OpenAI's shape. `fields` are such as code, type and param."""
        return cls(status, {"error": {"message": message, **fields}})

    @classmethod
    def refusal(cls, text: str = "I can't help with that.") -> Self:
        """The model declines to answer."""
        return cls(_choice=choice(None, refusal=text))

    @classmethod
    def cut_off(cls, text: str = '{"reason": "The response is') -> Self:
        """The reply stops at the token limit."""
        return cls(_choice=choice(text, "length"))

    @classmethod
    def filtered_reply(cls) -> Self:
        """A content filter blocks the reply."""
        return cls(_choice=choice(None, "content_filter"))

    @classmethod
    def filtered_prompt(cls) -> Self:
        """A content filter blocks the prompt, as on Azure."""
        inner = {"code": "ResponsibleAIPolicyViolation"}
        return cls.error(400, "The prompt was filtered.", code="content_filter", innererror=inner)

    @classmethod
    def context_overflow(cls) -> Self:
        """The prompt is too long for the model."""
        return cls.error(400, "The messages are too long.", code="context_length_exceeded")

    @classmethod
    def throttle(cls, wait: float = 0.05, hint: Hint = "milliseconds") -> Self:
        """A 429 that asks for `wait` seconds, in the given form."""
        advice = f" Please try again in {wait:g}s." if hint == "message" else ""
        fault = cls.error(429, f"Rate limit reached.{advice}", code="rate_limit_exceeded")
        headers = {
            "seconds": {"Retry-After": f"{wait:g}"},
            "milliseconds": {"retry-after-ms": f"{wait * 1000:.0f}"},
            "reset": {
                "x-ratelimit-remaining-requests": "0",
                "x-ratelimit-reset-requests": f"{wait * 1000:.0f}ms",
            },
        }
        date_in = wait if hint == "date" else None
        return replace(fault, headers=headers.get(hint, {}), _retry_date_in=date_in)

    @classmethod
    def billing(cls) -> Self:
        """A 429 that says the account has no credit."""
        return cls.error(429, "The account has no credit left.", code="insufficient_quota")

    @classmethod
    def wrong_key(cls) -> Self:
        """A 401 that refuses the key."""
        return cls.error(401, "Incorrect API key.", code="invalid_api_key")

    @classmethod
    def unknown_model(cls) -> Self:
        """A 404 that says there is no such model."""
        return cls.error(404, "The model does not exist.", code="model_not_found")

    @classmethod
    def server_error(cls, status: int = 500) -> Self:
        """The server fails with this status."""
        return cls.error(status, "The server had an error.", type="server_error")

    @classmethod
    def hang(cls) -> Self:
        """No answer, until the client gives up."""
        return cls(_silence="hang")

    @classmethod
    def dropped_connection(cls) -> Self:
        """The connection closes with no answer."""
        return cls(_silence="drop")

    @classmethod
    def rejected_parameter(cls, name: str, otherwise: "Step" = 5) -> Self:
        """Refuses a request that has this parameter, as a reasoning model does."""
        message = f"Unsupported parameter: '{name}'."
        fault = cls.error(400, message, code="unsupported_parameter", param=name)
        return fault.when(lambda request: name in request.body, otherwise)

    def when(self, condition: Callable[[ReceivedRequest], bool], otherwise: "Step" = 5) -> Self:
        """This fault for the requests that meet the condition, and `otherwise` for the rest."""
        return replace(self, _only_if=condition, _otherwise=otherwise)


@dataclass(frozen=True)
class Odds:
    """A verdict of the likeliest score, with each score's probability if the request asks."""

    scores: Mapping[int, float]
    reason: str = "The script gave these odds."


Step = float | str | dict[str, Any] | Odds | Fault
Script = Step | Sequence[Step] | Callable[[ReceivedRequest], Step]


def choice(content: str | None, finish_reason: str = "stop", **message: Any) -> dict[str, Any]:
    return {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
