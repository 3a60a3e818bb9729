"""Settings for the cache and watches."""

from factmill.models.fields import Section


class CacheSettings(Section):
    pass
