"""One model's vectors for one scope, in memory. A fact is as near as its nearest passage."""

import threading
from collections.abc import Callable, Collection
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from factmill.retrieval.embedding.encoders import Matrix

if TYPE_CHECKING:
    from factmill.retrieval.index.hnsw import HnswGraph

_MAX_PASSAGES = 256
_SCANNED_BESIDE_GRAPH = 2000
_SAVE_EVERY = 5000


class VectorIndex:
    """Exact, until `tend` has built a graph. Facts that the graph does not have yet are scanned beside it."""

    def __init__(self, dimensions: int, graph_file: Path, exact_below: int) -> None:
        self.dimensions = dimensions
        self.searches = 0
        self._graph_file = graph_file
        self._exact_below = exact_below if find_spec("hnswlib") else None
        self._lock = threading.Lock()
        self._matrix: Matrix = np.empty((0, dimensions), np.float32)
        self._owners = np.zeros(len(self._matrix), np.int64)
        self._used = self._dead = 0
        self._rows: dict[int, range] = {}
        self._graph: HnswGraph | None = None
        self._waiting: dict[int, None] = {}
        self._next: HnswGraph | None = None
        self._next_waiting: dict[int, None] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, fact: int, data: bytes) -> None:
        vectors = np.frombuffer(data, "<f4").reshape(-1, self.dimensions)[:_MAX_PASSAGES]
        with self._lock:
            if (old := self._rows.get(fact)) and np.array_equal(self._matrix[old.start : old.stop], vectors):
                return
            self._remove(fact)
            if self._used + len(vectors) > len(self._matrix):
                self._repack(len(vectors))
            rows = self._rows[fact] = range(self._used, self._used + len(vectors))
            self._matrix[rows.start : rows.stop], self._owners[rows.start : rows.stop] = vectors, fact
            self._used = rows.stop
            for _, waiting in self._graphs():
                waiting[fact] = None

    def remove(self, fact: int) -> None:
        with self._lock:
            self._remove(fact)

    def vectors(self, fact: int) -> Matrix | None:
        with self._lock:
            rows = self._rows.get(fact)
            return self._matrix[rows.start : rows.stop] if rows else None

    def cosines(self, vector: Matrix, facts: Collection[int]) -> dict[int, float]:
        """For those of the facts that have a vector."""
        with self._lock:
            matrix, held = self._matrix, {fact: rows for fact in facts if (rows := self._rows.get(fact))}
        if not held:
            return {}
        cosines = matrix[[row for rows in held.values() for row in rows]] @ vector
        starts = np.cumsum([0, *map(len, held.values())])[:-1]
        return dict(zip(held, np.maximum.reduceat(cosines, starts).tolist(), strict=True))

    def search(self, vector: Matrix, limit: int, among: Collection[int] | None = None) -> dict[int, float]:
        """The nearest facts and their cosines, best first. Fewer than `limit` only if there are no others."""
        self.searches += 1
        if among is None and (among := self._proposed(vector, limit)) is None:
            return self.scan(vector, limit)
        return dict(sorted(self.cosines(vector, among).items(), key=lambda hit: -hit[1])[:limit])

    def scan(self, vector: Matrix, limit: int) -> dict[int, float]:
        # Rows are written once and a repack makes new arrays, so the product needs no lock.
        with self._lock:
            matrix, owners = self._matrix[: self._used], self._owners[: self._used].copy()
        cosines = np.where(owners > 0, matrix @ vector, -np.inf)
        rows = limit * 2
        while True:
            top = np.argpartition(-cosines, rows)[:rows] if rows < len(cosines) else np.arange(len(cosines))
            top = top[np.argsort(-cosines[top], kind="stable")]
            best: dict[int, float] = {}
            for fact, cosine in zip(owners[top].tolist(), cosines[top].tolist(), strict=True):
                if fact and len(best) < limit:
                    best.setdefault(fact, cosine)
            if len(best) == limit or rows >= len(cosines):
                return best
            rows *= 4

    def tend(self, between: Callable[[], None]) -> bool:
        """Do a little work on the graph, from one thread only. Returns whether there is more to do."""
        if self._exact_below is None or (not self._graphs() and self._used - self._dead < max(1, self._exact_below)):
            return False
        if not self._next and (not self._graph or self._graph.is_worn):
            self._begin_graph()
        for graph, waiting in self._graphs():
            with self._lock:
                facts = list(islice(waiting, 64))
            for fact in facts:
                between()
                self._enter(graph, waiting, fact)
        with self._lock:
            if self._next and not self._next_waiting:
                self._graph, self._waiting, self._next, self._next_waiting = self._next, {}, None, {}
            is_busy = bool(self._waiting or self._next)
        if not is_busy and self._graph and self._graph.unsaved > max(_SAVE_EVERY, len(self) // 10):
            self.save()
        return is_busy

    def save(self) -> None:
        """A graph that is half built is worth keeping too."""
        if (graph := self._graph or self._next) and graph.unsaved:
            graph.save(self._graph_file)

    def _graphs(self) -> list[tuple["HnswGraph", dict[int, None]]]:
        pairs = ((self._graph, self._waiting), (self._next, self._next_waiting))
        return [(graph, waiting) for graph, waiting in pairs if graph]

    def _begin_graph(self) -> None:
        from factmill.retrieval.index.hnsw import HnswGraph

        graph = HnswGraph(self.dimensions, None if self._graph else self._graph_file)
        with self._lock:
            graph.remove([fact for fact, count in graph.counts.items() if count != len(self._rows.get(fact, ()))])
            self._next, self._next_waiting = graph, dict.fromkeys(sorted(self._rows.keys() - graph.counts.keys()))

    def _enter(self, graph: "HnswGraph", waiting: dict[int, None], fact: int) -> None:
        with self._lock:
            matrix, rows = self._matrix, self._rows.get(fact)
        if rows:
            graph.add(fact, matrix[rows.start : rows.stop])
        with self._lock:
            if self._rows.get(fact) is rows:
                waiting.pop(fact, None)
            else:
                graph.remove([fact])

    def _proposed(self, vector: Matrix, limit: int) -> list[int] | None:
        with self._lock:
            if not (graph := self._graph) or len(self._waiting) > _SCANNED_BESIDE_GRAPH:
                return None
            waiting = list(self._waiting)
        for wanted in (limit * 2, limit * 8):
            if wanted <= len(graph.counts) and len(near := graph.near(vector, wanted) or []) >= limit:
                return near + waiting
        return None

    def _remove(self, fact: int) -> None:
        if rows := self._rows.pop(fact, None):
            self._owners[rows.start : rows.stop] = 0
            self._dead += len(rows)
            for graph, waiting in self._graphs():
                graph.remove([fact])
                waiting.pop(fact, None)

    def _repack(self, more: int) -> None:
        alive = np.flatnonzero(self._owners[: self._used])
        matrix = np.empty(((len(alive) + more) * 3 // 2 + 64, self.dimensions), np.float32)
        owners = np.zeros(len(matrix), np.int64)
        np.take(self._matrix, alive, axis=0, out=matrix[: len(alive)], mode="clip")
        owners[: len(alive)] = self._owners[alive]
        if self._dead:
            start = 0
            for fact, rows in self._rows.items():
                self._rows[fact] = range(start, start := start + len(rows))
        self._matrix, self._owners, self._used, self._dead = matrix, owners, len(alive), 0
