"""Which parameters a model takes. Endpoints do not publish that, so it is learned from their errors."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

log = logging.getLogger(__name__)

_DISPENSABLE = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "stream_options")


@dataclass
class Dialect:
    """What has been learned of one model. Each lesson is one assignment, so threads may share it."""

    model: str
    """The name to ask for."""
    limit_name: str = "max_tokens"
    reasons: bool = False
    """The model thinks before it writes, and its token limit covers both."""
    takes_one_sampler: bool = False
    """It takes `temperature` or `top_p`, but not both."""
    refused: list[tuple[str, Any]] = field(default_factory=list)
    """Each parameter with the value that was refused. Another value may be taken."""
    window: int | None = None
    """The tokens that the server lets the model hold, if that is known."""

    def accepted(self, parameters: Mapping[str, Any], chosen: Collection[str]) -> dict[str, Any]:
        """Leave out what the model refuses. `chosen` names the parameters that are not mere defaults."""
        kept = {name: value for name, value in parameters.items() if (name, value) not in self.refused}
        if self.takes_one_sampler and "temperature" in kept and "top_p" in kept:
            prefers_top_p = "top_p" in chosen and "temperature" not in chosen
            del kept["temperature" if prefers_top_p else "top_p"]
        return kept

    def learn(self, request: Mapping[str, Any], complaint: str) -> bool:
        """Take in why a request was refused. Returns False if that names nothing which could be left out."""
        words = set(re.findall(r"\w+", complaint))
        if "max_tokens" in request and "max_completion_tokens" in words:
            # The other name was brought in for the models that reason.
            self.reasons = True
            self.limit_name = "max_completion_tokens"
            return True
        named = [name for name in _DISPENSABLE if name in request and name in words]
        if not named:
            return False
        if "temperature" in named and "top_p" in named:
            self.takes_one_sampler = True
        else:
            self.refused.append((named[0], request[named[0]]))
        log.debug("%s is asked again without what it refuses: %s", self.model, complaint)
        return True
