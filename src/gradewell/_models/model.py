"""Asking a model for a reply, a judge's verdict or embeddings."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import TypeVar

from msgspec import structs

from gradewell._core.chat import GREETING, ChatReply, ChatRequest
from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._core.secrets import hidden, masked
from gradewell._core.stopwatch import timed_call
from gradewell._core.values import as_text
from gradewell._models.connection import Connection, for_embeddings
from gradewell._models.dialect import CAP_NAMES
from gradewell._models.endings import ending_of, require_answer
from gradewell._models.limits.tokens import output_cap
from gradewell._models.scope import CallScope, current_scope
from gradewell._models.truncation import may_have_been_cut

T = TypeVar("T")

_ECHO_LIMIT = 2000  # characters of a bad reply that are shown back to the model
_TERSE_CAP = 5  # tokens; a prompt that allows no more asks for a bare verdict
_BARE_VERDICT = re.compile(r"\s*(?:(\d{1,3})|yes|no|true|false)(\s*)", re.I)
# The top of a scale on which a verdict may take several tokens: "1 to 10", "between 0 and 1".
_SCALE_TOP = re.compile(
    r"(?:\d[^\d]{0,30}\b(?:to|and) |\d ?[-–/] ?|\bout of )(1|[1-9]0|100)(?!\d)", re.I
)


class Model:
    """A chat model, cheap to make and free of state. Await its methods on the engine's loop."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def complete(self, request: ChatRequest) -> ChatReply:
        """The model's reply, which may be cut off ("length") or a refusal ("refusal").

        Raises RowError if this request cannot succeed, and RunStoppedError if none can.
        """
        with timed_call() as watch:
            reply = await self._complete(request, current_scope())
            watch.took(reply.seconds)
        return reply

    async def _complete(self, request: ChatRequest, scope: CallScope) -> ChatReply:
        if not scope.is_target:  # a secret that the application echoed is not for its judge
            request = ChatRequest(hidden(request.messages), request.parameters)
        if scope.dry_run:
            scope.dry_run(self.connection, request)
            raise RowError("input", "this is a dry run")
        if scope.relay:
            return await scope.relay(self.connection, request)
        try:
            if scope.halt.error:
                raise RunStoppedError("The run has stopped.")
            reply = await self._paid_reply(request, scope)
        except RunStoppedError as error:
            scope.stopped = error
            scope.halt.error = scope.halt.error or error
            raise
        if (ending := ending_of(reply.finish_reason)) != reply.finish_reason:
            reply = structs.replace(reply, finish_reason=ending)
        require_answer(ending, f"a reply of {self.connection.label}", reply.text)
        return reply if scope.is_target else _without_secrets(reply)

    async def answer(self, request: ChatRequest) -> ChatReply:
        """The reply of a model under test, which is taken as it is. The scope notes a cut."""
        reply = await self.complete(request)
        current_scope().cut_off |= reply.finish_reason == "length"
        return reply

    async def _paid_reply(self, request: ChatRequest, scope: CallScope) -> ChatReply:
        from gradewell._models.call import call_model  # aiohttp is slow to import

        budget = scope.budget
        async with budget.room_for(self.connection, request) if budget else nullcontext():
            reply = await call_model(self.connection, request, scope)
            scope.charge(self.connection, request, reply)
        return reply

    async def ask(
        self, request: ChatRequest, read: Callable[[ChatReply], T]
    ) -> tuple[T, ChatReply]:
        """A judge's verdict, as `read` finds it in a whole reply, and that reply.

        Within a run, a reply that `read` accepted is cached.
        """
        scope = current_scope()
        request = ChatRequest(masked(request.messages), request.parameters)  # for the cache's key
        verdicts: list[T] = []

        def check(reply: ChatReply) -> None:
            verdicts.append(_verdict(read, reply))

        def usable(reply: ChatReply) -> bool:
            if may_have_been_cut(self.connection, request, reply):
                return False
            with suppress(RowError):  # the first release kept replies whatever their ending
                require_answer(ending_of(reply.finish_reason), "a stored reply")
                check(reply)
            return bool(verdicts)

        if scope.cache is None:
            reply = await self._checked_reply(request, check)
        else:
            reply, was_cached = await scope.cache(
                self.connection, request, lambda: self._checked_reply(request, check), usable
            )
            scope.usage.cached_calls += was_cached
        return verdicts[-1], reply

    async def _checked_reply(
        self, request: ChatRequest, check: Callable[[ChatReply], None]
    ) -> ChatReply:
        """If a reply is unreadable or out of range, the model is told so and asked once more."""
        if output_cap(request) < (least := self.connection.provider.least_judge_cap):
            request = _with_cap(request, least)
        request, reply = await self._whole_reply(request)
        try:
            check(reply)
        except RowError as unusable:
            if unusable.kind not in ("unreadable", "out_of_range"):
                raise
            try:
                _, reply = await self._whole_reply(_corrected(request, reply, unusable))
            except RowError as error:
                raise _root_cause(unusable, error) from None
            check(reply)
        return structs.replace(reply, is_checked=True)

    async def _whole_reply(self, request: ChatRequest) -> tuple[ChatRequest, ChatReply]:
        """A reply that ran to its end, and the request with a cap that let it."""
        reply = await self.complete(request)
        if reply.finish_reason == "length":
            if _is_bare_verdict(request, reply):
                return request, reply
            cut_off = self._cut_off(reply)
            request = _with_larger_cap(request, reply)
            try:
                reply = await self.complete(request)
            except RowError as error:
                raise _root_cause(cut_off, error) from None
        if reply.finish_reason == "length":
            raise self._cut_off(reply)
        if reply.finish_reason == "refusal":
            raise RowError("refusal", f"{self.connection.label} declined to judge.", reply.text)
        return request, reply

    def _cut_off(self, reply: ChatReply) -> RowError:
        return RowError(
            "cut_off",
            f"{self.connection.label} ran out of tokens before its verdict. Raise max_tokens, or "
            "set is_reasoning_model if it thinks first.",
            reply.text,
        )


def _without_secrets(reply: ChatReply) -> ChatReply:
    """A reply as it may be cached or written out. Its logprobs would spell a secret in pieces."""
    said = [reply.text, reply.model, reply.tool_calls]
    if (shown := hidden(said)) == said:
        return reply
    return structs.replace(reply, text=shown[0], model=shown[1], tool_calls=shown[2], logprobs=None)


def _verdict(read: Callable[[ChatReply], T], reply: ChatReply) -> T:
    try:
        return read(reply)
    except RowError as error:
        raise RowError(error.kind, error.message, reply.text) from None


def _root_cause(first: RowError, second: RowError) -> RowError:
    """A second request is larger than the first. If that sinks it, the first fault is to blame."""
    return first if second.kind in ("context_overflow", "rejected") else second


def _is_bare_verdict(request: ChatRequest, reply: ChatReply) -> bool:
    """Whether a reply that met its cap is whole all the same, as "4" is under `max_tokens: 1`.

    "1" is not, on a scale from 1 to 10: many models write a number digit by digit.
    """
    verdict = _BARE_VERDICT.fullmatch(reply.text)
    if verdict is None or output_cap(request) > _TERSE_CAP:
        return False
    digits, space_after = verdict.groups()
    if space_after or not digits:
        return True
    tops = [int(top) for top in _SCALE_TOP.findall(as_text(request.messages))]
    return all(10 * int(digits) > top for top in tops) if int(digits) else 1 not in tops


def _with_larger_cap(request: ChatRequest, reply: ChatReply) -> ChatRequest:
    cap = output_cap(request)
    growth = 4 if reply.text.strip() else 16  # no text at all: it was all spent on thinking
    # A reasoning model's cap is raised on the way out, so what it used may exceed `cap`.
    return _with_cap(request, max(cap * growth, 2 * reply.completion_tokens))


def _with_cap(request: ChatRequest, tokens: int) -> ChatRequest:
    parameters = {k: v for k, v in request.parameters.items() if k not in CAP_NAMES}
    return ChatRequest(request.messages, parameters | {"max_tokens": tokens})


def _corrected(request: ChatRequest, reply: ChatReply, error: RowError) -> ChatRequest:
    correction = (
        f"That reply cannot be used. {error.message}\n"
        "Answer again, in exactly the form that was asked for, with nothing before or after it."
    )
    turns = [
        {"role": "assistant", "content": reply.text[-_ECHO_LIMIT:].strip() or "(no reply)"},
        {"role": "user", "content": correction},
    ]
    return ChatRequest([*request.messages, *turns], request.parameters)


async def embed(connection: Connection, texts: Sequence[str]) -> list[list[float]]:
    """A vector for each text. Limits, retries and accounting are those of a chat request."""
    model = Model(for_embeddings(connection))
    request = ChatRequest([{"role": "user", "content": text} for text in texts], {"max_tokens": 0})
    vectors = (await model.complete(request)).vectors or []
    if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
        raise RowError("unreadable", f"{connection.label} did not give a vector for each text.")
    return vectors


def try_connection(connection: Connection, seconds: float = 15.0) -> ChatReply:
    """One tiny call, to learn whether a connection works.

    The deadline covers every retry and wait, which in a run may go on for minutes.
    """

    async def call() -> ChatReply:
        try:
            async with asyncio.timeout(seconds):
                return await Model(connection).complete(GREETING)
        except TimeoutError:
            raise RowError(
                "timeout",
                f"{connection.label} gave no answer within {seconds:g} s. "
                "It may be down, still loading, or out of quota.",
            ) from None

    reply = run_blocking(call())
    # A model that thinks first may well spend the few tokens on that.
    if not reply.text.strip() and reply.finish_reason != "length":
        raise RowError(
            "unreadable",
            f"{connection.label} answered, but with no text. Check that it is a chat model.",
        )
    return reply
