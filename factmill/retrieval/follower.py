"""The query node: a saved index, and the thread that keeps it current."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

from factmill.errors import FactmillError, StorageError, UsageError
from factmill.retrieval.embedding.embedders import cutting_of
from factmill.retrieval.index.catalog import Catalog, Change
from factmill.retrieval.index.folder import WRITE_LOCK, open_folder
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.index.writer import IndexWriter
from factmill.retrieval.scheduler import QueryScheduler
from factmill.settings import Settings
from factmill.streams.engine import Engine, Positions, TopicReader, has_reached
from factmill.streams.topology import INDEX_INPUTS

log = logging.getLogger(__name__)

IndexListener = Callable[[Sequence[Change], Positions], None]
"""Gets changes once they are searchable, and the positions that they bring the node to.

It runs on the node's thread, before `positions` moves and `catch_up` returns, so it may search but must not wait.
"""

_IDLE_SECONDS = 0.02
_RETRY_SECONDS = 1.0
_STALLED_SECONDS = 120


class IndexFollower:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.positions: Positions = {}
        """Everything before these is searchable, and the listeners have been told of it."""
        self.failure: FactmillError | None = None
        """Why the node is not following the topics now."""
        self.has_caught_up = False
        """Whether a call of `catch_up` has returned yet."""
        self._settings, self._engine = settings, engine
        self.folder = open_folder(settings, engine.instance)
        self.catalog = Catalog(self.folder)
        self._write_lock = FileLock(self.folder / WRITE_LOCK, thread_local=False)
        self._writer: IndexWriter | None = None
        self._ends_reader: TopicReader | None = None
        self.progress = self.catalog.progress()
        """What is searchable. It is replaced as a whole, just before the listeners are told."""
        self.positions = self.progress.searchable
        self._scopes: dict[str, ScopeIndex] = {}
        self._in_use = WeakValueDictionary[str, ScopeIndex]()
        self._scopes_lock = threading.Lock()
        self._listeners: list[IndexListener] = []
        self._asked: list[Future[Positions]] = []
        self._moved = threading.Condition()
        self.scheduler = QueryScheduler()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=self._follow, name="factmill-index", daemon=True),
            threading.Thread(target=self._tend, name="factmill-graphs", daemon=True),
        ]
        for thread in self._threads:
            thread.start()
        # Native code that is still running when the interpreter stops would abort it.
        atexit.register(self.close)

    def scope(self, name: str) -> ScopeIndex:
        if index := self._scopes.get(name):
            return index
        if (served := self._settings.index.scopes) and name not in served:
            raise UsageError(f"scope: this node does not index {name!r}; see the setting index.scopes")
        with self._scopes_lock:
            index = self._in_use.get(name) or ScopeIndex(self.catalog, name, self._settings.index.exact_below)
            self._in_use[name] = index
            # Asking for scopes that do not exist must not fill memory.
            if not index.keywords.is_empty:
                self._scopes[name] = index
            return index

    def listen(self, listener: IndexListener) -> Callable[[], None]:
        """Returns the function that ends it."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def ends(self, timeout: float | None = None) -> Positions:
        """Where the topics end now. Raises TimeoutError, or what keeps the node from following them."""
        asked: Future[Positions] = Future()
        self._asked.append(asked)
        self._wake.set()
        if self._closing.is_set():
            raise FactmillError("the index is closed")
        return asked.result(timeout)

    def catch_up(self, timeout: float | None = None) -> None:
        """Return once all that the stages had written before the call is searchable. Raises TimeoutError."""
        deadline = None if timeout is None else time.monotonic() + timeout
        ends = self.ends(timeout)
        with self._moved:
            while not has_reached(self.positions, ends):
                patience = _STALLED_SECONDS if deadline is None else deadline - time.monotonic()
                if self.failure or self._closing.is_set():
                    raise self.failure or FactmillError("the index is closed")
                if not self._moved.wait(patience):
                    if deadline is not None:
                        raise TimeoutError
                    if not self._writer:
                        raise StorageError(f"{self.folder}: another process holds the index, and has stopped writing")
        self.has_caught_up = True

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._wake.set()
        for thread in self._threads:
            thread.join()
        self._scopes.clear()
        self.catalog.close()

    def _follow(self) -> None:
        while not self._closing.is_set():
            self._wake.clear()
            try:
                is_busy = self._step()
                self.failure = None
            except Exception as error:
                self._fail(error)
                self._closing.wait(_RETRY_SECONDS)
            else:
                if not is_busy:
                    self.scheduler.rest()
                    self._wake.wait(_IDLE_SECONDS)
        self._fail(None)

    def _step(self) -> bool:
        if not self._writer:
            with suppress(Timeout):
                self._write_lock.acquire(blocking=False)
                cutting, scopes = cutting_of(self._settings), self._settings.index.scopes
                self._writer = IndexWriter(self.catalog, self._engine, cutting, scopes, self.scheduler.share)
        if count := len(self._asked):
            if not self._writer and not self._ends_reader:
                self._ends_reader = self._engine.reader(INDEX_INPUTS, self.positions)
            reader = self._writer.reader if self._writer else self._ends_reader
            ends = reader.ends() if reader else {}
            self._refresh()
            for _ in range(count):
                self._asked.pop(0).set_result(ends)
        is_busy = self._writer.step() if self._writer else False
        if is_busy or not self._writer:
            self._refresh()
        return is_busy

    def _refresh(self) -> None:
        seen, now = self.progress, self.catalog.progress()
        if (now.generation, now.searchable) == (seen.generation, seen.searchable):
            return
        with self._scopes_lock:
            scopes = dict(self._in_use)
        changes: list[Change] | None = []
        if now.generation != seen.generation:
            changes = None
        elif scopes or self._listeners:
            changes = self.catalog.changes(seen.indexed, now.indexed)
        by_scope: dict[str, list[Change]] = {}
        for change in changes or []:
            by_scope.setdefault(change.scope, []).append(change)
        for name, index in scopes.items():
            if changes is None or name in by_scope:
                index.follow(by_scope.get(name))
        self.progress = now
        for listener in list(self._listeners):
            try:
                listener([Change("", "reset", "")] if changes is None else changes, now.searchable)
            except Exception:
                log.exception("a listener of the index failed")
        with self._moved:
            self.positions = now.searchable
            self._moved.notify_all()

    def _fail(self, error: Exception | None) -> None:
        """Let go of everything, so that the next step starts from what is saved. None: the node is closing."""
        failure = error if isinstance(error, FactmillError) else StorageError(f"{self.folder}: {error or 'closed'}")
        if error and str(failure) != str(self.failure):
            log.warning("the index is not following the topics: %s", failure)
        for held in (self._writer, self._ends_reader):
            with suppress(Exception):
                if held:
                    held.close()
        self._writer = self._ends_reader = None
        self._write_lock.release(force=True)
        with self._moved:
            self.failure = failure
            self._moved.notify_all()
        while self._asked:
            self._asked.pop(0).set_exception(failure)

    def _tend(self) -> None:
        """A command that searches once is better off scanning, so a graph is started only after the second search."""
        is_busy = False
        while True:
            is_closing = self._closing.wait(0 if is_busy else 0.25)
            loaded = [dense for index in list(self._scopes.values()) for dense in index.loaded.values() if dense]
            try:
                if is_closing:
                    for dense in loaded:
                        dense.save()
                    return
                is_busy = any([dense.tend(self.scheduler.give_way) for dense in loaded if dense.searches > 1])  # noqa: C419
            except (OSError, RuntimeError, MemoryError) as error:
                log.warning("a vector graph could not be kept up: %s", error)
                if self._closing.wait(_STALLED_SECONDS):
                    return
