"""The answer responder: one record on `answers` for each record of `questions`, carrying its id."""

import json
import logging
from collections.abc import Callable
from typing import Any

from factmill.answers.question.request import parse_request
from factmill.errors import FactmillError, UsageError
from factmill.models.answers import Answer, Question
from factmill.models.fields import check_id, check_name
from factmill.models.records import Origin
from factmill.processors.dead_letters import InvalidInput, dead_letter, letter_record
from factmill.processors.normalize.decode import decode
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import ANSWERS, DEAD_LETTERS, Topic
from factmill.settings import Settings

log = logging.getLogger(__name__)


def respond(
    record: Record, origin: Origin, settings: Settings, ask: Callable[[Question], Answer]
) -> list[tuple[Topic, Outgoing]]:
    """Answer one record. A bad question is a dead letter, and also an answer that says why if it has an id.

    What is not the question's fault, such as a failed disk, is raised, so that the question is tried again.
    """
    question_id = (record.key or b"").decode(errors="replace").strip()
    scope = settings.scope
    try:
        given = decode(record.value or b"null", settings.limits)
        if not isinstance(given, dict):
            raise InvalidInput("invalid_question", "a question is a JSON object with a `query`")
        question_id = _checked("id", check_id, given.pop("id", None)) or question_id
        scope = _checked("scope", lambda name: check_name(str(name)), given.get("scope")) or scope
        answer = _answer(given | {"scope": scope}, ask)
    except InvalidInput as error:
        letter = dead_letter(error, origin, record.value or b"", scope, settings.limits.size)
        outputs = [(DEAD_LETTERS, letter_record(letter))]
        if question_id:
            outputs.append(_reply(question_id, scope, {"error": {"reason": error.reason, "detail": letter.detail}}))
        return outputs
    return [_reply(question_id or str(origin), scope, answer.model_dump(mode="json"))]


def _checked(name: str, check: Callable[[Any], str], value: object) -> str | None:
    try:
        return None if value is None else check(value)
    except ValueError as error:
        raise InvalidInput("invalid_question", f"{name}: {error}") from None


def _answer(given: dict[str, Any], ask: Callable[[Question], Answer]) -> Answer:
    try:
        return ask(parse_request(Question, **given))
    except UsageError as error:
        raise InvalidInput("invalid_question", str(error)) from None
    except FactmillError:
        raise
    except Exception as error:
        # Trying again would fail again, and hold up every question behind this one.
        log.exception("a question could not be answered")
        raise InvalidInput("answer_failed", f"{type(error).__name__}: {error}") from None


def _reply(question_id: str, scope: str, document: dict[str, Any]) -> tuple[Topic, Outgoing]:
    value = json.dumps({"id": question_id, "scope": scope, **document}, ensure_ascii=False)
    return ANSWERS, (question_id.encode(), value.encode(errors="replace"))
