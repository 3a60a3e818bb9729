"""One model's vectors for one scope, in memory. A fact is as near as its nearest passage."""

import logging
import threading
from collections.abc import Callable, Collection
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from factmill.errors import advice_to_install
from factmill.retrieval.embedding.encoders import Matrix
from factmill.retrieval.index.broad_filters import FactMask
from factmill.retrieval.index.signs import SignBits

if TYPE_CHECKING:
    from factmill.retrieval.index.hnsw import HnswGraph

log = logging.getLogger(__name__)

_MAX_PASSAGES = 256
_MAX_SCANNED_BESIDE_GRAPH = 2000
_SAVE_EVERY = 5000
_FACTS_PER_STEP = 64
_SPARE_ROWS = 64
_SHORTLIST_PER_RESULT = 15
_MIN_SHORTLIST = 1000


class VectorIndex:
    """Finds the facts nearest to a vector.

    With fewer than `exact_below` vectors it scans them all. With more, it scores those that their sign bits shortlist,
    until `maintain_graph` has built a graph. Facts that the graph lacks are scanned beside it.
    """

    def __init__(self, dimensions: int, graph_file: Path, exact_below: int) -> None:
        self.dimensions = dimensions
        self.searches = 0
        self._graph_file = graph_file
        self._is_discarded = False
        self._exact_below = max(1, exact_below)
        self._signs: SignBits | None = None
        self._lock = threading.Lock()
        self._matrix: Matrix = np.empty((0, dimensions), np.float32)
        self._owners = np.zeros(len(self._matrix), np.int64)
        """The fact that each row of the matrix belongs to, or 0 if the row is dead."""
        self._used_rows = 0
        self._dead_rows = 0
        self._rows: dict[int, range] = {}
        """Each fact's rows, in the order of the matrix."""
        self._graph: HnswGraph | None = None
        self._waiting: dict[int, None] = {}
        """The facts that the graph does not have yet, as an ordered set."""
        self._next_graph: HnswGraph | None = None
        """The graph that is being built. It replaces the other once no fact waits for it."""
        self._next_waiting: dict[int, None] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, fact: int) -> bool:
        return fact in self._rows

    @property
    def _is_large(self) -> bool:
        return self._used_rows - self._dead_rows >= self._exact_below

    def put(self, fact: int, data: bytes) -> None:
        """Set a fact's vectors, which `data` holds as little-endian float32."""
        vectors = np.frombuffer(data, "<f4").reshape(-1, self.dimensions)[:_MAX_PASSAGES]
        with self._lock:
            old = self._rows.get(fact)
            if old and np.array_equal(self._matrix[old.start : old.stop], vectors):
                return
            self._remove(fact)
            if self._used_rows + len(vectors) > len(self._matrix):
                self._repack(len(vectors))
            rows = range(self._used_rows, self._used_rows + len(vectors))
            self._rows[fact] = rows
            self._matrix[rows.start : rows.stop] = vectors
            self._owners[rows.start : rows.stop] = fact
            self._used_rows = rows.stop
            for _, waiting in self._graphs():
                waiting[fact] = None

    def remove(self, fact: int) -> None:
        with self._lock:
            self._remove(fact)

    def vectors(self, fact: int) -> Matrix | None:
        """Return a fact's vectors, a row for each passage, or None if it has none."""
        with self._lock:
            rows = self._rows.get(fact)
            return self._matrix[rows.start : rows.stop] if rows else None

    def passage_cosines(self, vector: Matrix, fact: int) -> list[float]:
        """Return the cosine of each of a fact's passages. The list is empty if the fact has no vector."""
        passages = self.vectors(fact)
        if passages is None:
            return []
        cosines: list[float] = (passages @ vector).tolist()
        return cosines

    def cosines(self, vector: Matrix, facts: Collection[int]) -> dict[int, float]:
        """Return the cosine of each fact's nearest passage, for those of the facts that have a vector."""
        with self._lock:
            matrix = self._matrix
            rows_by_fact = {fact: rows for fact in facts if (rows := self._rows.get(fact))}
        if not rows_by_fact:
            return {}
        cosines = matrix[[row for rows in rows_by_fact.values() for row in rows]] @ vector
        starts = np.cumsum([0, *map(len, rows_by_fact.values())])[:-1]
        return dict(zip(rows_by_fact, np.maximum.reduceat(cosines, starts).tolist(), strict=True))

    def search(self, vector: Matrix, limit: int, among: Collection[int] | None = None) -> dict[int, float]:
        """Return the nearest facts and their cosines, best first. There are `limit` unless there are no others."""
        self.searches += 1
        if among is None:
            among = self._proposed(vector, limit)
        if among is None:
            return self.scan(vector, limit)
        nearest_first = sorted(self.cosines(vector, among).items(), key=lambda hit: -hit[1])
        return dict(nearest_first[:limit])

    def scan(self, vector: Matrix, limit: int, mask: FactMask | None = None) -> dict[int, float]:
        """Search without a graph, among all facts or those of a mask."""
        # Rows are written once and a repack makes new arrays, so the products need no lock.
        with self._lock:
            matrix = self._matrix[: self._used_rows]
            owners = self._owners[: self._used_rows].copy()
            signs = self._current_signs(matrix)
        allowed = owners > 0 if mask is None else mask.take(owners, mode="clip")
        if signs is None:
            return _best_facts(owners * allowed, np.where(allowed, matrix @ vector, -np.inf), limit)
        size = max(_MIN_SHORTLIST, _SHORTLIST_PER_RESULT * limit)
        while True:
            rows = signs.shortlist(vector, allowed, size)
            best = _best_facts(owners[rows], matrix[rows] @ vector, limit)
            if len(best) == limit or len(rows) == np.count_nonzero(allowed):
                return best
            size *= 4

    def _current_signs(self, matrix: Matrix) -> SignBits | None:
        """Return the sign bits of a large index. The caller holds the lock."""
        if not self._is_large:
            return None
        self._signs = self._signs or SignBits(matrix)
        self._signs.extend(matrix)
        return self._signs

    def maintain_graph(self, pause: Callable[[], None]) -> bool:
        """Do a little work on the graph, and return whether there is more to do.

        Call it from one thread only. `pause` is called before each fact, and may block.
        """
        if not self._needs_graph():
            return False
        if not self._next_graph and (not self._graph or self._graph.is_worn):
            self._begin_graph()
        for graph, waiting in self._graphs():
            with self._lock:
                facts = list(islice(waiting, _FACTS_PER_STEP))
            for fact in facts:
                pause()
                self._add_to_graph(graph, waiting, fact)
        with self._lock:
            self._switch_to_finished_graph()
            is_busy = bool(self._waiting or self._next_graph)
        if not is_busy and self._is_save_due():
            self.save()
        return is_busy

    def save(self) -> None:
        """Write the graph to its file, if it has changed. One that is half built is worth keeping too."""
        graph = self._graph or self._next_graph
        if graph and graph.unsaved:
            graph.save(self._graph_file)
            if self._is_discarded:
                self._graph_file.unlink(missing_ok=True)

    def discard_saved_graph(self) -> None:
        """Remove the graph's file, even if another thread is writing it. It holds vectors that have been removed."""
        self._is_discarded = True
        self._graph_file.unlink(missing_ok=True)

    def _needs_graph(self) -> bool:
        if not find_spec("hnswlib"):
            if self._is_large:
                _advise_once(self._graph_file.parent.parent)
            return False
        if self._graph or self._next_graph:
            return True
        return self._is_large

    def _is_save_due(self) -> bool:
        return self._graph is not None and self._graph.unsaved > max(_SAVE_EVERY, len(self) // 10)

    def _graphs(self) -> list[tuple["HnswGraph", dict[int, None]]]:
        """Return each graph that exists, with the facts that wait for it."""
        pairs = ((self._graph, self._waiting), (self._next_graph, self._next_waiting))
        return [(graph, waiting) for graph, waiting in pairs if graph]

    def _begin_graph(self) -> None:
        """Start the first graph from the saved file, or an empty one to replace a graph that is worn."""
        # The import is late because hnswlib is an optional extra.
        from factmill.retrieval.index.hnsw import HnswGraph

        saved = None if self._graph else self._graph_file
        graph = HnswGraph(self.dimensions, saved)
        with self._lock:
            outdated = [fact for fact, count in graph.counts.items() if count != len(self._rows.get(fact, ()))]
            graph.remove(outdated)
            missing = sorted(self._rows.keys() - graph.counts.keys())
            self._next_graph = graph
            self._next_waiting = dict.fromkeys(missing)

    def _switch_to_finished_graph(self) -> None:
        if self._next_graph and not self._next_waiting:
            self._graph = self._next_graph
            self._waiting = {}
            self._next_graph = None
            self._next_waiting = {}

    def _add_to_graph(self, graph: "HnswGraph", waiting: dict[int, None], fact: int) -> None:
        with self._lock:
            matrix = self._matrix
            rows = self._rows.get(fact)
        if rows:
            graph.add(fact, matrix[rows.start : rows.stop])
        with self._lock:
            if self._rows.get(fact) is rows:
                waiting.pop(fact, None)
            else:
                # The fact's rows changed while the lock was not held, so what was just added may be stale.
                graph.remove([fact])

    def _proposed(self, vector: Matrix, limit: int) -> list[int] | None:
        """Return the facts that the graph finds near, and those that it lacks. Returns None if a scan is needed."""
        with self._lock:
            graph = self._graph
            if not graph or len(self._waiting) > _MAX_SCANNED_BESIDE_GRAPH:
                return None
            waiting = list(self._waiting)
        for wanted in (limit * 2, limit * 8):
            if wanted > len(graph.counts):
                continue
            near = graph.near(vector, wanted) or []
            if len(near) >= limit:
                return near + waiting
        return None

    def _remove(self, fact: int) -> None:
        rows = self._rows.pop(fact, None)
        if not rows:
            return
        self._owners[rows.start : rows.stop] = 0
        self._dead_rows += len(rows)
        for graph, waiting in self._graphs():
            graph.remove([fact])
            waiting.pop(fact, None)

    def _repack(self, more: int) -> None:
        """Copy the live rows into new arrays, with room for `more` and half as many again as there then are."""
        alive = np.flatnonzero(self._owners[: self._used_rows])
        capacity = (len(alive) + more) * 3 // 2 + _SPARE_ROWS
        matrix = np.empty((capacity, self.dimensions), np.float32)
        owners = np.zeros(capacity, np.int64)
        # In its default mode, `take` would go through a buffer as large as its output.
        np.take(self._matrix, alive, axis=0, out=matrix[: len(alive)], mode="clip")
        owners[: len(alive)] = self._owners[alive]
        if self._dead_rows:
            start = 0
            for fact, rows in self._rows.items():
                stop = start + len(rows)
                self._rows[fact] = range(start, stop)
                start = stop
            self._signs = None
        self._matrix = matrix
        self._owners = owners
        self._used_rows = len(alive)
        self._dead_rows = 0


def _advise_once(index_folder: Path) -> None:
    advised = index_folder / "advised-of-hnsw"
    if not advised.exists():
        advised.touch()
        log.info(
            "Searches by vector slow down as a scope grows. For a graph that keeps them quick, %s",
            advice_to_install("hnsw"),
        )


def _best_facts(owners: NDArray[np.int64], cosines: NDArray[np.floating], limit: int) -> dict[int, float]:
    """Return the facts of the nearest rows, best first. A row whose owner is 0 counts for none."""
    # A fact may have several rows, so more of them are taken until there are enough facts.
    rows = limit * 2
    while True:
        top = _highest(cosines, rows)
        best: dict[int, float] = {}
        for fact, cosine in zip(owners[top].tolist(), cosines[top].tolist(), strict=True):
            if fact and len(best) < limit:
                best.setdefault(fact, cosine)
        if len(best) == limit or rows >= len(cosines):
            return best
        rows *= 4


def _highest(values: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """Return the indexes of the highest values, highest first."""
    top = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    return top[np.argsort(-values[top], kind="stable")]
