"""Times uncached searches through the public API, so that it runs on any release.

python timed_search.py FOLDER hnsw|scan < '{"queries": [...], "filters": {"name": {...}}}'
"""

import json
import sys
import time

from factmill import Mill, Settings


def wait_until_idle():
    """The index builds or loads its graph in the background."""
    while True:
        cpu = time.process_time()
        time.sleep(1)
        if time.process_time() - cpu < 0.2:
            return


def milliseconds(mill, query, filters):
    began = time.perf_counter()
    assert not mill.search(query, filters=filters).degraded
    return (time.perf_counter() - began) * 1000


def main(folder, mode):
    if mode == "scan":
        sys.modules["hnswlib"] = None
    job = json.load(sys.stdin)
    with Mill(Settings.alone(data=folder, cache={"enabled": False})) as mill:
        for query in ("warm", "up"):
            mill.search(query)
        wait_until_idle()
        times = {
            name: [milliseconds(mill, query, filters) for query in job["queries"]]
            for name, filters in job["filters"].items()
        }
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
