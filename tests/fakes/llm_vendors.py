"""Replies for ScriptedLlm that refuse, reason and cut as real services do."""

REASONING_TOKENS = 900


def _refuse(handler, message, param=None, code=None):
    handler.reply(400, {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}})


def openai_reasoning_model(text):
    """It names one fault at a time, and its hidden reasoning counts towards the limit."""

    def reply(handler):
        request = handler.server.requests[-1]
        if "max_tokens" in request:
            message = (
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
            _refuse(handler, message, "max_tokens", "unsupported_parameter")
        elif request.get("temperature", 1) != 1:
            message = (
                f"Unsupported value: 'temperature' does not support {request['temperature']} with this model. "
                "Only the default (1) value is supported."
            )
            _refuse(handler, message, "temperature", "unsupported_value")
        elif "top_p" in request:
            message = "Unsupported parameter: 'top_p' is not supported with this model."
            _refuse(handler, message, "top_p", "unsupported_parameter")
        elif request["max_completion_tokens"] <= REASONING_TOKENS:
            handler.stream("", finish="length")
        else:
            handler.stream(text)

    return reply


def anthropic_with_one_sampler(text):
    def reply(handler):
        if {"temperature", "top_p"} <= handler.server.requests[-1].keys():
            _refuse(handler, "`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
        else:
            handler.stream(text)

    return reply


def anthropic_with_no_sampler(text):
    def reply(handler):
        given = [name for name in ("temperature", "top_p") if name in handler.server.requests[-1]]
        if given:
            _refuse(handler, f"`{given[0]}` is deprecated for this model.")
        else:
            handler.stream(text)

    return reply


def _list_models(server, models):
    server.documents["/v1/models"] = {"object": "list", "data": [{"id": name, "object": "model"} for name in models]}


def vllm(server, text, *models):
    _list_models(server, models)

    def reply(handler):
        model = server.requests[-1]["model"]
        if model in models:
            handler.stream(text)
        else:
            message = f"The model `{model}` does not exist."
            handler.reply(404, {"object": "error", "message": message, "type": "NotFoundError", "code": 404})

    return reply


class Ollama:
    """It serves the model `llama`. It writes `text` if it has seen the whole prompt, and otherwise `misled`.

    A release that `halves` cuts a long prompt to half of the window and tells the window. Others cut to the window.
    """

    def __init__(self, server, text, misled, window=4096, halves=True, tokens_per_word=1.3, fingerprint="fp_ollama"):
        self.text, self.misled, self.window, self.halves = text, misled, window, halves
        self.tokens_per_word, self.fingerprint = tokens_per_word, fingerprint
        self.thinking_tokens = 0
        _list_models(server, ["llama:latest"])
        loaded = {"name": "llama:latest", "model": "llama:latest"}
        server.documents["/api/ps"] = {"models": [loaded | {"context_length": window} if halves else loaded]}

    def __call__(self, handler):
        request = handler.server.requests[-1]
        if request["model"] not in ("llama", "llama:latest"):
            message = f"model '{request['model']}' not found"
            handler.reply(404, {"error": {"message": message, "type": "not_found_error", "param": None, "code": None}})
            return

        tokens = int(self.tokens_per_word * sum(len(message["content"].split()) for message in request["messages"]))
        text, finish = self.text, "stop"
        if tokens > self.window:
            text, tokens = self.misled, self.window // 2 + 2 if self.halves else self.window
        if self.thinking_tokens >= request["max_tokens"]:
            text, finish = "", "length"

        chunks = [{"choices": [{"delta": {"content": "", "reasoning": "Hm."}}]}] if self.thinking_tokens else []
        chunks += [
            {"choices": [{"delta": {"content": text}}]},
            {"choices": [{"delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 20}},
        ]
        handler.start()
        for chunk in chunks:
            handler.event({"model": request["model"], "system_fingerprint": self.fingerprint} | chunk)
        handler.wfile.write(b"data: [DONE]\n\n")
