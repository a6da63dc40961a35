"""A careless server, for the tests of where secrets go."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextlib.contextmanager
def echo_server():
    """A model and an application that repeat each request's path, headers and body in the reply.

    A request that holds "FAIL" gets a 400. `status` and `location` set every reply's.
    """
    echo = SimpleNamespace(seen=[], status=200, location=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            echo.seen.append(f"{self.path}\n{self.headers}{body}")
            status = 400 if "FAIL" in body else echo.status
            said = f"{self.path} {dict(self.headers)}"
            reply = {"response": f"{said} {body}"}
            if status != 200:
                reply = {"error": {"message": reply["response"]}}
            elif "/embeddings" in self.path:
                reply = {"data": [{"embedding": [1, 0]} for _ in json.loads(body)["input"]]}
            elif "/chat/completions" in self.path:
                questions = [{"question": f"Why {said}?", "answer": said}]
                verdict = {"reason": said, "score": 4, "result": 4, "questions": questions}
                reply = {"choices": [{"message": {"content": json.dumps(verdict)}}]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            if echo.location:
                self.send_header("Location", echo.location)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        echo.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield echo
        server.shutdown()
