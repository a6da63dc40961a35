"""An Ollama on a real socket, at which a word is a token. test_ollama.py holds it to a real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOO_LONG = 400, {"error": "the input length exceeds the context length"}
VERDICT = '{"reason": "It is fine.", "score": 5}'


class FakeOllama(ThreadingHTTPServer):
    """`version=None` is a gateway, which passes on the OpenAI API alone."""

    def __init__(self, version="0.24.0", context=256):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.version, self.context = version, context
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.capabilities = ["completion"]
        self.reply = {}  # fields that replace those of /api/chat's reply
        self.reply_tokens = 10
        self.fingerprint = "fp_ollama"
        self.count = None  # a function from the prompt's text to the count at the OpenAI address
        self.requests = []  # each one's path, body and headers

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def paths(self):
        return [path for path, _, _ in self.requests]

    def answer(self, path, body):
        if body.get("model") == "absent":
            return 404, {"error": "model 'absent' not found"}
        match path, self.version:
            case "/v1/chat/completions", _:
                return 200, self._completion(body)
            case _, None:
                return 404, {"detail": "Not Found"}
            case "/api/version", _:
                return 200, {"version": self.version}
            case "/api/show", _:
                return 200, {"capabilities": self.capabilities}
            case "/api/chat", _:
                return self._chat(body)
            case "/api/embed", _:
                sizes = [len(text.split()) for text in body["input"]]
                if max(sizes) > self.context and body.get("truncate") is False:
                    return TOO_LONG
                vectors = [[min(size, self.context), 1] for size in sizes]
                return 200, {"embeddings": vectors, "prompt_eval_count": sum(sizes)}
        return 404, {}

    def _read(self, messages):
        """The tokens that are left once old messages are dropped, and the rest is cut."""
        messages = list(messages)
        while _size(messages) > self.context:
            if not (old := [each for each in messages[:-1] if each["role"] != "system"]):
                break
            messages.remove(old[0])
        return min(_size(messages), self.context)

    def _chat(self, body):
        obeys = tuple(map(int, self.version.split("."))) >= (0, 12, 6)
        if obeys and body.get("truncate") is False and _size(body["messages"]) > self.context:
            return TOO_LONG
        read = self._read(body["messages"])
        written = min(self.reply_tokens, body["options"].get("num_predict", self.reply_tokens))
        if obeys and body.get("shift") is False:
            written = min(written, self.context - read + 1)
        return 200, {
            "model": body["model"],
            "message": {"role": "assistant", "content": VERDICT},
            "done": True,
            "done_reason": "stop" if written == self.reply_tokens else "length",
            "prompt_eval_count": read,
            "eval_count": written,
        } | self.reply

    def _completion(self, body):
        written = min(self.reply_tokens, body.get("max_tokens", self.reply_tokens))
        ending = "stop" if written == self.reply_tokens else "length"
        read = self._read(body["messages"])
        if self.count:
            read = self.count(" ".join(each["content"] for each in body["messages"]))
        return {
            "model": body["model"],
            "system_fingerprint": self.fingerprint,
            "choices": [{"message": {"content": VERDICT}, "finish_reason": ending}],
            "usage": {"prompt_tokens": read, "completion_tokens": written},
        }


def _size(messages):
    return sum(len(str(each["content"]).split()) for each in messages)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.requests.append((self.path, body, self.headers))
        status, answer = self.server.answer(self.path, body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
