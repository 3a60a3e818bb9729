"""The part of the application object that caches results and keeps watches."""

from factmill.application.answering import Answering


class Caching(Answering):
    pass
