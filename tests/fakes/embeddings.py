import json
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

    def settings(self, *models):
        return {"embedder": ",".join(f"api:{model}" for model in models or ["words"]), "embedding": {"url": self.url}}


class _Handler(QuietHandler):
    def do_POST(self):
        asked = json.loads(self.body())
        model, texts = asked["model"], asked["input"]
        status = 503 if model in self.server.down else 400 if any("poison" in text for text in texts) else 200
        if status == 200:
            self.server.seen += [(model, text) for text in texts]
        body = json.dumps({"data": [{"index": n, "embedding": _bag(text)} for n, text in enumerate(texts)]}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _bag(text):
    vector = np.zeros(256)
    for word in text.lower().split():
        vector[zlib.crc32(_MEANINGS.get(word, word).encode()) % 256] += 1
    return vector.tolist()
