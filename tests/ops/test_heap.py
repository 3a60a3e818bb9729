import platform
import subprocess
import sys

import psutil
import pytest

from tests.support import until

# Every tenth block stays, so no freed stretch is at the heap's end, where glibc would give it back by itself.
FRAGMENTING = """
from factmill.application import heap
blocks = [b"x" * 50_000 for _ in range(4000)]
blocks = blocks[9::10]
print(flush=True)
input()
heap._TRIM_SECONDS = 0.01
heap.keep_heap_small()
input()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_memory_that_was_freed_goes_back_to_the_system():
    with subprocess.Popen([sys.executable, "-c", FRAGMENTING], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        memory = psutil.Process(child.pid).memory_info
        child.stdout.readline()
        assert memory().rss > 200_000_000

        child.stdin.write(b"\n")
        child.stdin.flush()

        until(lambda: memory().rss < 100_000_000)
        child.communicate(b"\n")
