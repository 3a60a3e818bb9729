"""The part of the application object that answers questions."""

from factmill.application.store import Store


class Answering(Store):
    pass
