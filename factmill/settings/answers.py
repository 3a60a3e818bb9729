"""Settings for answers and reports."""

from factmill.models.fields import Section


class AnswerSettings(Section):
    pass
