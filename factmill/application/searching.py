"""The part of the application object that searches."""

from factmill.application.store import Store


class Searching(Store):
    pass
