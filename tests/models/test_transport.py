"""Keys, tokens, proxies and certificates, against servers and credentials of our own."""

import contextlib
import json
import shutil
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from yarl import URL

from gradewell._core.errors import RunStoppedError
from gradewell._models import transport
from gradewell._models.connection import resolve_connection
from gradewell.testing import Fault, ScriptedJudge
from tests.models.asking import ask, ask_all, request


class FakeCredential:
    def __init__(self, life=3600):
        self.life = life
        self.threads = []

    def get_token(self, scope):
        self.threads.append(threading.current_thread().name)
        token = f"token-{len(self.threads)}"
        return SimpleNamespace(token=token, expires_on=time.time() + self.life)


class FakeAsyncCredential(FakeCredential):
    async def get_token(self, scope):
        return super().get_token(scope)


def with_credential(judge, credential):
    return resolve_connection(judge.azure_model_config | {"api_key": None}, credential=credential)


@pytest.mark.parametrize("version", ["2024-10-21", "v1"])
def test_azure_gets_its_key_header(version):
    with ScriptedJudge(api_key="azure-key") as judge:
        extra = {"api_version": version, "extra_headers": {"X-Team": "a"}}
        assert ask(judge.azure_model_config | extra) == 5
    headers = judge.requests[0].headers
    assert (headers["api-key"], headers["x-team"]) == ("azure-key", "a")
    assert "authorization" not in headers


@pytest.mark.parametrize("kind", [FakeCredential, FakeAsyncCredential])
def test_one_token_serves_many_calls_and_is_fetched_off_the_loop(kind):
    credential = kind()
    with ScriptedJudge(api_key="token-1") as judge:
        assert ask_all(with_credential(judge, credential), [request()] * 20) == [5] * 20
    [thread] = credential.threads
    assert thread != "gradewell-engine"


@pytest.mark.parametrize("life", [0, 3600])
def test_an_expired_or_revoked_token_is_renewed(life):
    with ScriptedJudge(api_key="token-1") as judge:
        connection = with_credential(judge, FakeCredential(life))
        ask(connection)
        judge.api_key = "token-2"
        assert ask(connection) == 5
    assert len(judge.requests) == (3 if life else 2)


def test_a_callable_and_the_default_chain_give_tokens(monkeypatch):
    fake = SimpleNamespace(DefaultAzureCredential=FakeCredential)
    monkeypatch.setitem(sys.modules, "azure.identity", fake)
    with ScriptedJudge(api_key="token-1") as judge:
        assert ask(with_credential(judge, lambda: "token-1")) == 5
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.url)
        assert ask(with_credential(judge, None).definition()) == 5


def test_a_failing_credential_stops_the_run_after_one_try():
    tries = []

    def credential():
        tries.append(1)
        raise OSError("signed out")

    with ScriptedJudge() as judge:
        outcomes = ask_all(with_credential(judge, credential), [request()] * 20)
    assert all(isinstance(each, RunStoppedError) and "signed out" in str(each) for each in outcomes)
    assert len(tries) == 1


def test_an_azure_token_is_not_sent_to_another_server():
    with ScriptedJudge() as judge:
        ask(resolve_connection(judge.model_config, credential=FakeCredential()))
    assert "authorization" not in judge.requests[0].headers


def test_an_echoed_key_is_hidden():
    with ScriptedJudge(Fault.error(400, "Got sk-very-secret."), api_key="sk-very-secret") as judge:
        [error] = ask_all(judge.model_config, [request()])
    assert "Got [hidden]" in error.raw
    assert "sk-very-secret" not in repr(error)


def test_a_redirect_is_not_followed():
    with ScriptedJudge() as elsewhere:
        moved = Fault(307, headers={"Location": elsewhere.url + "/chat/completions"})
        with ScriptedJudge(moved) as judge, pytest.raises(RunStoppedError, match="Redirects"):
            ask(judge.model_config)
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [
        ("models.example", True),
        ("a.inside.example", False),
        ("192.0.2.7", False),
        ("localhost", False),
        ("127.0.0.1", False),
        ("[::1]", False),
    ],
)
def test_which_hosts_go_through_the_proxy(host, is_proxied, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.example, 192.0.2.0/24")
    proxy = transport.proxy_for(URL(f"https://{host}/v1"))
    assert proxy == (URL("http://proxy.example:3128") if is_proxied else None)


def test_a_call_goes_through_the_proxy(monkeypatch):
    monkeypatch.setattr(transport, "_is_this_machine", lambda host: False)
    with ScriptedJudge(1) as judge, ScriptedJudge(2) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1").replace("//", "//me:pw@"))
        assert ask(judge.model_config) == 2
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6cHc="


class AlwaysFour(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({"choices": [{"message": {"content": '{"score": 4}'}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def private_tls_server():
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
        "-keyout key.pem -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), AlwaysFour) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield {"base_url": f"https://127.0.0.1:{server.server_port}/v1", "model": "m"}
        finally:
            server.shutdown()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
@pytest.mark.parametrize("setting", ["ca_bundle", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_ca_is_trusted_once_it_is_named(setting, monkeypatch):
    with private_tls_server() as config:
        with pytest.raises(RunStoppedError, match=setting):
            ask(config)
        if setting == "ca_bundle":
            config[setting] = "ca.pem"
        else:
            monkeypatch.setenv(setting, "ca.pem")
        assert ask(config) == 4
