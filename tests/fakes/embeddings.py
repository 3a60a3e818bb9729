import json
import time
import zlib

import numpy as np

from tests.fakes.loopback import LoopbackServer, QuietHandler

_MEANINGS = {"automobile": "car", "vehicle": "car", "sluggish": "slow", "latency": "slow"}


class EmbeddingApi(LoopbackServer):
    """An OpenAI-compatible endpoint whose vectors are bags of words, with a few words that mean the same."""

    def __init__(self):
        super().__init__(_Handler, "/v1")
        self.down = set()
        self.seen = []
        self.requests = []
        """The time of each request, and how many texts it had."""
        self.rate_limits = {}
        """The requests that get a 429, by number, each with its Retry-After or None."""
        self.has_credit = True
        self.max_texts = 2048

    def settings(self, *models):
        return {"embedder": ",".join(f"api:{model}" for model in models or ["words"]), "embedding": {"url": self.url}}


class _Handler(QuietHandler):
    def do_POST(self):
        asked = json.loads(self.body())
        model, texts = asked["model"], asked["input"]
        server = self.server
        number = len(server.requests)
        server.requests.append((time.monotonic(), len(texts)))
        if model in server.down:
            self.refuse(503, "server_error")
        elif not server.has_credit:
            self.refuse(429, "insufficient_quota")
        elif number in server.rate_limits:
            self.refuse(429, "rate_limit_exceeded", server.rate_limits[number])
        elif len(texts) > server.max_texts:
            self.reply(413, {"message": f"batch size {len(texts)} > maximum allowed batch size {server.max_texts}"})
        elif any("poison" in text for text in texts):
            self.refuse(400, None)
        else:
            server.seen += [(model, text) for text in texts]
            self.reply(200, {"data": [{"index": n, "embedding": _bag(text)} for n, text in enumerate(texts)]})

    def refuse(self, status, code, retry_after=None):
        self.reply(status, {"error": {"message": "No.", "param": None, "code": code}}, retry_after)

    def reply(self, status, document, retry_after=None):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(body)


def _bag(text):
    vector = np.zeros(256)
    for word in text.lower().split():
        vector[zlib.crc32(_MEANINGS.get(word, word).encode()) % 256] += 1
    return vector.tolist()
