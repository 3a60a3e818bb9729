"""The second tier, in Redis. Whatever goes wrong there is a miss."""

import hashlib
import logging
import time
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from factmill.cache.entries import FORMAT, CacheEntry, pack, unpack
from factmill.errors import UsageError
from factmill.retrieval.index.catalog import total_of
from factmill.telemetry import metrics

log = logging.getLogger(__name__)

_REST_SECONDS = 1.0
_WRITE_SECONDS = 1.0
_TAGS_PER_CALL = 1000

# An entry is a hash. Each of its tags is a set of entries, sorted by when they expire.
_DROP = """
local function drop(key)
    for tag in string.gmatch(redis.call('HGET', key, 'tags') or '', '%S+') do
        redis.call('ZREM', ARGV[1] .. tag, key)
    end
    return redis.call('DEL', key)
end
local total = tonumber(ARGV[2])
"""
_PUT = f"""{_DROP}
local key, life, now = KEYS[1], tonumber(ARGV[3]), redis.call('TIME')[1] * 1000
if tonumber(redis.call('HGET', key, 'total') or 0) > total then return 0 end
drop(key)
for tag in string.gmatch(ARGV[4], '%S+') do
    local set = ARGV[1] .. tag
    redis.call('ZREMRANGEBYSCORE', set, '-inf', now - 2000)
    redis.call('ZADD', set, now + life, key)
    if redis.call('PTTL', set) < life then redis.call('PEXPIRE', set, life) end
end
redis.call('HSET', key, 'total', ARGV[2], 'tags', ARGV[4], 'entry', ARGV[5])
return redis.call('PEXPIRE', key, life)"""
_ERASE = f"""{_DROP}
local count = 0
for tag in string.gmatch(ARGV[3], '%S+') do
    for _, key in ipairs(redis.call('ZRANGE', ARGV[1] .. tag, 0, -1)) do
        local own = redis.call('HGET', key, 'total')
        if not own then redis.call('ZREM', ARGV[1] .. tag, key)
        elseif tonumber(own) < total then count = count + drop(key) end
    end
end
return count"""


class RedisTier:
    """Shares entries between nodes. After a failure Redis is left alone for a second,
    and only the thread that writes tries it again.
    """

    name = "l2"

    def __init__(self, url: str, history: str, timeout: float) -> None:
        self._entries = f"factmill:v{FORMAT}:{history}:entry:"
        self._tags = f"factmill:v{FORMAT}:{history}:tag:"
        self._reading = _client(url, timeout)
        self._writing = _client(url, max(timeout, _WRITE_SECONDS))
        self._put = self._writing.register_script(_PUT)
        self._erase = self._writing.register_script(_ERASE)
        self._failed_at: float | None = None
        self._reported = False

    @property
    def is_up(self) -> bool:
        return self._failed_at is None

    def get(self, key: str) -> CacheEntry | None:
        return unpack(self._call(self._reading.hget, self._entries + key, "entry"))

    def put(self, key: str, entry: CacheEntry, ttl: float) -> None:
        """Store an entry for `ttl` seconds. One from further into the stream is not replaced."""
        arguments = (total_of(entry.positions), max(1, int(ttl * 1000)), _hashed(entry.footprint.tags()), pack(entry))
        self._call(self._put, [self._entries + key], [self._tags, *arguments])

    def erase(self, tags: Collection[str], before: int) -> int | None:
        """Delete the entries with these tags whose positions add up to less than `before`, and count them.

        Returns None if it failed.
        """
        count = 0
        remaining = iter(tags)
        while some := list(islice(remaining, _TAGS_PER_CALL)):
            erased = self._call(self._erase, [], [self._tags, before, _hashed(some)])
            if erased is None:
                return None
            count += erased
        return count

    def revive(self) -> None:
        """After a failure, try whether Redis answers again."""
        if self._failed_at is not None and time.monotonic() - self._failed_at > _REST_SECONDS:
            try:
                self._reading.ping()
            except (redis.RedisError, OSError):
                self._failed_at = time.monotonic()
            else:
                self._failed_at = None

    def close(self) -> None:
        self._reading.close()
        self._writing.close()

    def _call(self, command: Callable[..., Any], *arguments: object) -> Any:
        if not self.is_up:
            return None
        try:
            reply = command(*arguments)
        except (redis.RedisError, OSError) as error:
            self._failed_at = time.monotonic()
            metrics.CACHE_REDIS_ERRORS.inc()
            if not self._reported:
                log.warning("The cache goes on without Redis until it answers again: %s", error)
            self._reported = True
            return None
        if command is self._put:
            # Only a write shows that Redis is well again: one that is full or read-only still answers reads.
            self._reported = False
        return reply


def _client(url: str, timeout: float) -> redis.Redis:
    try:
        client: redis.Redis = redis.Redis.from_url(
            url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=Retry(NoBackoff(), 0)
        )
    except ValueError as error:
        raise UsageError(f"bad setting redis: {error}") from None
    return client


def _hashed(tags: Collection[str]) -> str:
    return " ".join(hashlib.blake2b(tag.encode(), digest_size=10).hexdigest() for tag in tags)
