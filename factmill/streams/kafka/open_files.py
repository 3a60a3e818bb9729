"""The limit on open files. Each table keeps about six open, so a worker with many partitions needs thousands."""

import errno
import os
import resource
from contextlib import ExitStack, suppress

from factmill.errors import StorageError

# macOS reports no hard limit, and refuses a soft one above the second of these on some versions.
_WANTED = (2**20, 10_240)
_HEADROOM = 16


def raise_limit() -> None:
    """Raise the soft limit as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            return


def raise_if_exhausted(error: BaseException) -> None:
    """Raise an error that names the limit, if that is the likely cause of a failure.

    The Kafka clients report a socket that cannot be made as a broker that cannot be reached.
    """
    if os.strerror(errno.EMFILE) in str(error) or not _has_headroom():
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        raise StorageError(
            f"this worker may open only {limit} files, which is too few for its partitions. "
            "Raise the hard limit (`ulimit -Hn`, or LimitNOFILE in systemd), or start more workers"
        ) from error


def _has_headroom() -> bool:
    with ExitStack() as files:
        try:
            for _ in range(_HEADROOM):
                files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            return error.errno != errno.EMFILE
    return True
