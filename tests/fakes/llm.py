import json
import threading

from factmill import Settings
from tests.fakes.loopback import LoopbackServer, QuietHandler


class ScriptedLlm(LoopbackServer):
    """An OpenAI-compatible endpoint. Each request takes the next reply: a text, or a function of the handler."""

    def __init__(self):
        super().__init__(_Handler, "/v1")
        self.replies, self.requests = [], []
        self.documents = {}
        """What a GET of each path gives."""
        self.closing = threading.Event()

    def __exit__(self, *exception):
        self.closing.set()
        super().__exit__(*exception)

    def settings(self, **llm):
        return Settings.alone(embedder="none", llm={"url": self.url, "model": "small"} | llm)

    def handle_error(self, request, client_address):
        """A client that has timed out is gone."""


class _Handler(QuietHandler):
    def do_GET(self):
        if self.path in self.server.documents:
            self.reply(200, self.server.documents[self.path])
        else:
            self.send_error(404)

    def do_POST(self):
        body = json.loads(self.body())
        self.server.requests.append(body | {"path": self.path, "authorization": self.headers["Authorization"]})
        reply = self.server.replies.pop(0) if self.server.replies[1:] else self.server.replies[0]
        reply(self) if callable(reply) else self.stream(reply)

    def start(self, status=200, kind="text/event-stream", headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def event(self, document):
        self.wfile.write(f"data: {json.dumps(document)}\n\n".encode())

    def pieces(self, text):
        for at in range(0, len(text), 7):
            self.event({"choices": [{"delta": {"content": text[at : at + 7]}}]})

    def stream(self, text, finish="stop"):
        self.start()
        self.pieces(text)
        self.event({"choices": [{"delta": {}, "finish_reason": finish}]})
        self.event({"choices": [], "usage": {"prompt_tokens": 200, "completion_tokens": 50}})
        self.wfile.write(b"data: [DONE]\n\n")

    def reply(self, status, document, headers=None):
        self.start(status, "application/json", headers)
        self.wfile.write(json.dumps(document).encode())
