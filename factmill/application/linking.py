"""The part of the application object that follows links."""

from factmill.application.store import Store


class Linking(Store):
    pass
