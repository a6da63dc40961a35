"""One call to an application's endpoint, and what each status from it means."""

from yarl import URL

from gradewell._core.errors import RunStoppedError
from gradewell._core.secrets import hidden_in_error
from gradewell._models.limits.limiter import Limiter
from gradewell._models.problems import (
    ADD_CREDIT,
    NO_REDIRECTS,
    PROXY_LOGIN,
    RAW_LIMIT,
    Problem,
    excerpt,
    is_out_of_credit,
    transient,
)
from gradewell._models.retries import Call, Server, shared_server
from gradewell._models.scope import CallScope
from gradewell._models.streams.events import EventReader
from gradewell._models.transport import Response, Transport
from gradewell._targets.http_request import HttpEndpoint

_MOST_FIRST_REFUSALS = 32
_SENT_ONCE = " It was not sent again, since the session may hold the message already."
_CURES = {
    401: "Check the key in headers or api_key_env.",
    403: "Check that the key may use this endpoint.",
    404: "Check the URL.",
    405: "Check the method.",
    407: PROXY_LOGIN,
}


class HttpCall(Call[Response]):
    def __init__(
        self,
        endpoint: HttpEndpoint,
        path: str,
        body: bytes | None,
        scope: CallScope,
        *,
        in_session: bool,
    ) -> None:
        super().__init__(shared_server(endpoint, _server_of), scope.timeout)
        self._endpoint = endpoint
        self._url = URL(f"{URL(endpoint.origin)}{path}", encoded=True)
        self._body = body
        self._in_session = in_session
        self._halt = scope.halt
        self.stream = EventReader()  # of the latest try

    async def _try(self) -> Response | Problem:
        headers, method = dict(self._endpoint.headers), self._endpoint.method
        self.stream = EventReader()
        response = await self._server.transport.send(
            self._body, headers, method, self._url, listen=self.stream.feed
        )
        if isinstance(response, Problem) or response.status < 300:
            return response
        return self._problem(response)

    def _problem(self, response: Response) -> Problem:
        status = response.status
        text = response.body.decode("utf-8", "replace")
        raw = hidden_in_error(text, self._endpoint.secrets)[:RAW_LIMIT]
        message = f"answered {status}: {excerpt(raw)}."
        if is_out_of_credit(status, raw):
            return Problem("stop", "rejected", f"{message} {ADD_CREDIT}", raw)
        if status == 504 and self._in_session:
            return Problem("fail", "timeout", message, raw)
        if problem := transient(status, response.headers, message, raw):
            return problem
        row_names_nothing = status == 404 and self._endpoint.path_varies
        row_set_off_firewall = status == 403 and self._server.last_success is not None
        cure = NO_REDIRECTS if status < 400 else _CURES.get(status)
        if cure and not (row_names_nothing or row_set_off_firewall):
            return Problem("stop", "rejected", f"{message} {cure}", raw)
        return Problem("fail", "rejected", message, raw)

    async def _examine(self, problem: Problem) -> None:
        """No request is known to be good, so the rows so far stay errors, and a resume moves on."""
        server = self._server
        if problem.kind == "rejected" and server.last_success is None:
            server.refusals += 1
            if server.refusals >= _MOST_FIRST_REFUSALS:
                raise self._stop(
                    f"{problem.message} It has refused all of the first {server.refusals} rows. "
                    "Check the request's body, then resume with --retry-errors."
                )

    def _recover(self, problem: Problem) -> float:
        is_dropped = problem.kind == "connection" and problem.remedy == "slow_down"
        if self._in_session and (problem.kind == "timeout" or is_dropped):
            raise self._row_error(problem, _SENT_ONCE)
        return super()._recover(problem)

    def _raise_if_stopped(self) -> None:
        super()._raise_if_stopped()
        if self._halt.error:
            raise RunStoppedError("The run has stopped.")


def _server_of(endpoint: HttpEndpoint) -> Server:
    return Server(endpoint.label, Transport(endpoint.origin, endpoint.ca_bundle), Limiter())
