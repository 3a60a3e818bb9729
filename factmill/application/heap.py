"""How a process that factmill owns manages its memory. A program that uses the library is left as it is."""

import ctypes
import gc
import os
import sys
import threading
import time

_M_ARENA_MAX = -8
_ARENAS = 2
_TRIM_SECONDS = 20


def collect_cycles_rarely() -> None:
    """A batch is many small objects in no cycles. At Python's own threshold, collecting is a tenth of an ingest."""
    gc.set_threshold(100_000, 20, 100)


def keep_heap_small() -> None:
    """Limit glibc's heaps, and trim them now and then. Call it before other threads start.

    Left alone, glibc keeps a heap for each of many threads, and each heap stays as large as it ever was.
    """
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    is_glibc = hasattr(libc, "malloc_trim")
    if not is_glibc:
        return
    if "MALLOC_ARENA_MAX" not in os.environ:
        libc.mallopt(_M_ARENA_MAX, _ARENAS)

    def trim() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            # At the threshold that suits an ingest, a quiet process keeps its cyclic garbage for half an hour.
            gc.collect(1)
            libc.malloc_trim(ctypes.c_size_t(0))

    threading.Thread(target=trim, name="factmill-heap", daemon=True).start()
