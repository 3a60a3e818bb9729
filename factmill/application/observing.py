"""The part of the application object that reports metrics and traces."""

from factmill.application.answering import Answering


class Observing(Answering):
    pass
