import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import ANSWERS, QUESTIONS
from factmill.streams.engine import Delivery
from tests.support import published, until


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.services)])
def settings(request):
    if request.param == "kafka":
        return Settings.alone(**request.getfixturevalue("deployment").settings)
    return Settings.alone(embedder="none")


def test_responders_that_come_and_fail_answer_each_record_once(settings):
    questions = [b"%d" % number for number in range(30)]
    stop = threading.Event()

    def answers():
        return sorted(record.value for record in published(mill, ANSWERS))

    def respond(limit):
        seen = []

        def echo(record, origin):
            seen.append(origin)
            if len(seen) > limit:
                raise RuntimeError("crashed")
            return [(ANSWERS, (record.key, record.value))]

        with Mill(settings) as own:
            services_of(own).engine.respond("echo", QUESTIONS, echo, stop)

    with Mill(settings) as mill, ThreadPoolExecutor() as threads:
        services_of(mill).engine.send(Delivery(records={QUESTIONS: [(question, question) for question in questions]}))
        with pytest.raises(RuntimeError, match="crashed"):
            respond(limit=5)
        rivals = [threads.submit(respond, limit=1000) for _ in range(2)]
        try:
            until(lambda: set(answers()) == set(questions))
        finally:
            stop.set()
        for rival in rivals:
            rival.result()

        assert answers() == sorted(questions)
