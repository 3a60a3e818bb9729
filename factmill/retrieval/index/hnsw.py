"""An HNSW graph that trails a scope's vectors. It only proposes facts: their scores come from the vectors."""

import logging
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

import hnswlib
import numpy as np

from factmill.retrieval.embedding.encoders import Matrix

log = logging.getLogger(__name__)

_PASSAGE_BITS = 8
"""A vector's label is its fact's number, followed by this many bits for the index of its passage."""
_LINKS = 16
_BUILD_BREADTH = 100
_SEARCH_BREADTH = 400
_FIRST_SIZE = 1024


class HnswGraph:
    """A graph of vectors, which starts from the file `saved` if that can be read.

    hnswlib may not be searched while it is added to, so each call holds a lock, and additions come in small lots.
    """

    def __init__(self, dimensions: int, saved: Path | None = None) -> None:
        self._lock = threading.Lock()
        self._index = hnswlib.Index("ip", dimensions)
        self.counts: dict[int, int] = {}
        """How many vectors each fact has here."""
        self.removed = 0
        """How many vectors are marked as deleted."""
        self.unsaved = 0
        """How many facts have been added since the last save."""
        if not (saved and self._load(saved)):
            # An index that has failed to load cannot be trusted, so this is a new one.
            self._index = hnswlib.Index("ip", dimensions)
            self._index.init_index(_FIRST_SIZE, _LINKS, _BUILD_BREADTH)
        self._index.set_ef(_SEARCH_BREADTH)

    def add(self, fact: int, vectors: Matrix) -> None:
        with self._lock:
            needed = self._index.element_count + len(vectors)
            if needed > self._index.max_elements:
                self._index.resize_index(needed * 3 // 2)
            self._index.add_items(vectors, _labels(fact, len(vectors)), num_threads=1)
            self.counts[fact] = len(vectors)
            self.unsaved += 1

    def remove(self, facts: Iterable[int]) -> None:
        with self._lock:
            for fact in facts:
                for label in _labels(fact, self.counts.pop(fact, 0)):
                    self._index.mark_deleted(label)
                    self.removed += 1

    @property
    def is_worn(self) -> bool:
        """Whether over a third of its vectors are removed. They stay as stepping stones, and slow it down."""
        return bool(self.removed * 3 > self._index.element_count)

    def near(self, vector: Matrix, limit: int) -> list[int] | None:
        """Return the facts that own the `limit` nearest vectors, or None if the graph cannot reach that many."""
        with self._lock:
            try:
                labels, _ = self._index.knn_query(vector, limit, num_threads=1)
            except RuntimeError:
                return None
        facts = labels[0] >> np.uint64(_PASSAGE_BITS)
        return list(dict.fromkeys(facts.tolist()))

    def save(self, path: Path) -> None:
        """Replace the file, if the whole graph could be written. Call it from the thread that adds."""
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.draft")
        try:
            self._index.save_index(str(draft))
            if draft.stat().st_size == self._index.index_file_size():
                draft.replace(path)
                self.unsaved = 0
        finally:
            draft.unlink(missing_ok=True)

    def _load(self, path: Path) -> bool:
        if not path.exists():
            return False
        try:
            self._index.load_index(str(path))
        except RuntimeError as error:
            log.warning("%s is damaged, so it is being built again: %s", path, error)
            return False
        for label in self._index.get_ids_list():
            try:
                # The only way to learn whether a label is marked is to mark it.
                self._index.mark_deleted(label)
            except RuntimeError:
                self.removed += 1
                continue
            self._index.unmark_deleted(label)
            fact, passage = divmod(label, 1 << _PASSAGE_BITS)
            self.counts[fact] = max(self.counts.get(fact, 0), passage + 1)
        return True


def _labels(fact: int, count: int) -> Sequence[int]:
    first = fact << _PASSAGE_BITS
    return list(range(first, first + count))
