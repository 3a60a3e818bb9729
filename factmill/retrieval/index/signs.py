"""One bit for each dimension of each vector, from which the nearest vectors are shortlisted without a graph.

A bit says on which side of the vectors' mean a vector lies. Vectors that agree in many bits are near each other, and
comparing the bits reads a thirty-second of the memory that comparing the vectors does.
"""

import math

import numpy as np
from numpy.typing import NDArray

from factmill.retrieval.embedding.encoders import Matrix

_WORD_BITS = 64
_ROWS_AT_ONCE = 8192
_SAMPLE_STEP = 17
"""The distance at which a shortlist ends is estimated from one row in so many."""


class SignBits:
    """The bits of a matrix's rows. Rows may be added to the matrix, but none may change."""

    def __init__(self, matrix: Matrix) -> None:
        self._mean = matrix[:: max(1, len(matrix) // _ROWS_AT_ONCE)].mean(axis=0)
        self._words_per_row = math.ceil(matrix.shape[1] / _WORD_BITS)
        self._words = np.empty((self._words_per_row, 0), np.uint64)
        """Each row here has one word of every vector, so that it is compared in one sweep."""
        self._count = 0

    def extend(self, matrix: Matrix) -> None:
        """Add the bits of the rows that are new."""
        if len(matrix) > self._words.shape[1]:
            words = np.empty((self._words_per_row, len(matrix) * 5 // 4), np.uint64)
            words[:, : self._count] = self._words[:, : self._count]
            self._words = words
        for start in range(self._count, len(matrix), _ROWS_AT_ONCE):
            rows = matrix[start : start + _ROWS_AT_ONCE]
            self._words[:, start : start + len(rows)] = self._words_of(rows).T
        self._count = len(matrix)

    def shortlist(self, vector: Matrix, allowed: NDArray[np.bool_], size: int) -> NDArray[np.intp]:
        """Return about `size` of the allowed rows: those that differ in the fewest bits."""
        distances = np.zeros(len(allowed), np.uint16)
        for words, own in zip(self._words, self._words_of(vector[np.newaxis])[0], strict=True):
            distances += np.bitwise_count(words[: len(allowed)] ^ own)
        sample = np.sort(distances[::_SAMPLE_STEP][allowed[::_SAMPLE_STEP]])
        if size // _SAMPLE_STEP >= len(sample):
            return np.flatnonzero(allowed)
        return np.flatnonzero(allowed & (distances <= sample[size // _SAMPLE_STEP]))

    def _words_of(self, rows: Matrix) -> NDArray[np.uint64]:
        bits = np.zeros((len(rows), self._words_per_row * _WORD_BITS), np.bool_)
        bits[:, : rows.shape[1]] = rows > self._mean
        return np.packbits(bits, axis=1).view(np.uint64)
