"""What tests in every folder need: running factmill as commands and workers, waiting, and reading records."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import WATCHES
from factmill.streams.engine import Delivery, read_to_end

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "factmill"]
KINDS = ("artifacts", "facts", "provenance", "knowledge", "relationships", "enriched")


def factmill(*arguments, stdin=b"", env=None, status=0):
    """Run a command in the working folder, and check its exit status. Its output comes back as text."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, env=os.environ | (env or {}), capture_output=True, check=False
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def read_json_lines(path):
    raw = path.read_bytes()
    return [json.loads(line) for line in (gzip.decompress(raw) if path.suffix == ".gz" else raw).splitlines()]


def sample(name):
    """The lines of one of the files that the demo uses."""
    return (ROOT / "factmill" / "sample" / name).read_bytes().splitlines()


def until(condition, seconds=120):
    """Wait for a condition, and return its first true value."""
    deadline = time.monotonic() + seconds
    while True:
        asked_at = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        assert now < deadline, f"still false after {seconds} s"
        # A costly condition is asked less often, or it would take the CPU from what is being waited for.
        time.sleep(min(max(0.02, now - asked_at), 0.25))


@contextmanager
def running(job):
    """Run `job(stop)` in a thread until the block ends."""
    stop = threading.Event()
    thread = threading.Thread(target=job, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def published(mill, topic):
    """Every record that is on a topic, in all scopes."""
    with closing(services_of(mill).engine.reader([topic])) as reader:
        return [record for run in read_to_end(reader) for record in run.records]


def index_of(mill, scope=None):
    """A scope's index, once it has caught up."""
    services = services_of(mill)
    services.wait_for_index()
    return services.follower.scope(services.scope(scope))


def send_watch(mill, key, value):
    """Write to the `watches` topic as any producer may, with no check."""
    services_of(mill).engine.send(Delivery(records={WATCHES: [(key, value)]}))


def counting(metric):
    """Returns a function that gives what a counter of this process has gained since the call, by its label."""

    def totals():
        [family] = metric.collect()
        samples = [sample for sample in family.samples if sample.name.endswith("_total")]
        return Counter({"".join(sample.labels.values()): sample.value for sample in samples})

    before = totals()
    return lambda: dict(totals() - before)


def exports(mill, kinds=KINDS):
    return {kind: list(mill.export(kind, all_scopes=True)) for kind in kinds_of(mill, kinds)}


def kinds_of(mill, kinds=KINDS):
    """Without linking there are no enriched records."""
    return [kind for kind in kinds if kind != "enriched" or mill.settings.links.enabled]


def _variables(settings):
    return {
        f"FACTMILL_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in settings.items()
    }


class Deployment:
    """A topic prefix on a broker, and the workers that have been started on it. Keywords are settings."""

    def __init__(self, address, folder, **settings):
        self.folder = folder
        self.prefix = f"t{uuid.uuid4().hex[:8]}."
        defaults = {"broker": address, "topic_prefix": self.prefix, "data": str(folder / "data"), "embedder": "none"}
        self.settings = defaults | settings | {"kafka": {"partitions": 2} | settings.get("kafka", {})}
        self.env = _variables(self.settings)
        self.workers = []

    def set_inputs(self, *inputs):
        """The topics and patterns get the prefix. It holds for the workers and the mill that are started next."""
        self.settings["inputs"] = []
        for each in inputs:
            named = {"topics": [self.prefix + topic for topic in each.get("topics", [])]}
            if "pattern" in each:
                named["pattern"] = re.escape(self.prefix) + each["pattern"]
            self.settings["inputs"].append(each | named)
        self.env |= _variables(self.settings)
        if "mill" in vars(self):
            vars(self).pop("mill").close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
        self.print_logs()

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self.mill.close()

    def print_logs(self):
        for worker in self.workers:
            print(worker.log.read_text())

    @cached_property
    def mill(self):
        return Mill(Settings.alone(**self.settings))

    def start_worker(self, command=COMMAND, **variables):
        log = self.folder / f"worker-{len(self.workers)}.log"
        with log.open("wb") as out:
            worker = subprocess.Popen(
                [*command, "worker"], env=os.environ | self.env | variables, cwd=self.folder, stdout=out, stderr=out
            )
        worker.log = log
        self.workers.append(worker)
        return worker
