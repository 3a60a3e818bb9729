"""The part of the application object that takes feedback and learns to rank."""

from factmill.application.answering import Answering


class Learning(Answering):
    pass
