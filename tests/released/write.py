"""Writes the surface and the stores of the factmill that is imported, as a new folder of `releases/`.

python -m tests.released.write NAME
"""

import contextlib
import json
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from confluent_kafka import Producer

import factmill
from factmill import Mill, Settings
from ops.local_kafka import Broker
from tests import support
from tests.fakes.embeddings import EmbeddingApi
from tests.fakes.trackers import TOKEN, Trackers
from tests.released import history, surface, topics
from tests.sources.payloads import youtrack_issue
from tests.support import Deployment, until

RELEASES = Path(__file__).resolve().parent / "releases"
_SUBJECTS = [f"berth{first}{second}" for first in "bcdf" for second in "klmnpq"]
_TRACE = b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def fill(mill):
    mill.ingest(history.FIRST, wait=True)
    mill.ingest(history.SECOND, wait=True)
    mill.replay(reason="invalid_artifact", discard=True)
    _ingest_handbook(mill)
    mill.sync("youtrack", scope=history.SYNC_SCOPE, wait=True)
    _teach_ranking(mill)
    mill.flush_cache()

    mill.add_watch(history.QUESTION, id=history.WATCH)
    with contextlib.closing(mill.follow_watches()):
        until(lambda: mill.watches()[0].revision)
    mill.ask(history.QUESTION, session=history.SESSION)
    mill.ask(history.QUESTION)
    found = mill.search("ticket printer")
    click = {"query_id": found.query_id, "kind": "click", "fact_id": found.results[0].fact_id, "user": "mira"}
    mill.feedback(click, {"query_id": found.query_id, "kind": "rating", "rating": 4})


def _ingest_handbook(mill):
    mill.ingest_paths(history.write_handbook(), scope=history.FOLDER_SCOPE, wait=True)
    # This is the only change to what the release wrote. The file would name the scratch folder otherwise.
    names = mill.settings.data / "folders.json"
    names.write_text(names.read_text().replace(str(Path.cwd()), "/invented"))


def _teach_ranking(mill):
    """Users always choose the forum's note, which is the longer one and so ranks second."""
    scope = history.LEARNING_SCOPE
    texts = {"wiki": "notes", "forum": "more old notes"}
    notes = [history.page(name, f"{name} {text}", 1, source) for name in _SUBJECTS for source, text in texts.items()]
    mill.ingest(notes, scope=scope)
    mill.embed()
    until(lambda: mill.status().lag == 0)
    mill.wait()
    clicks = []
    for name in _SUBJECTS:
        found = mill.search(name, limit=2, scope=scope)
        [chosen] = [hit for hit in found.results if hit.provenance.ref == f"forum:{name}"]
        click = {"query_id": found.query_id, "kind": "click", "fact_id": chosen.fact_id}
        clicks += [click | {"user": f"reader-{number}"} for number in range(3)]
    mill.feedback(*clicks, scope=scope)
    assert mill.learning(scope=scope).version == 1, mill.learning(scope=scope)


def write_embedded(release, settings):
    with Mill(Settings.alone(data="data", **settings)) as mill:
        fill(mill)
        _write_json(release / "embedded-contents.json.xz", history.contents(mill))
    _write_folder(release / "embedded-folder.zip", Path("data"))
    support.factmill("backup", "backup.zip", "--data", "data")
    with zipfile.ZipFile("backup.zip") as backup:
        for name in backup.namelist():
            _check_no_path(name, backup.read(name))
    shutil.copyfile("backup.zip", release / "backup.zip")


def write_kafka(release, settings):
    broker = Broker(Path("broker").resolve())
    broker.start()
    try:
        with Deployment(broker.address, Path.cwd(), **settings) as deployment:
            worker = deployment.start_worker()
            fill(deployment.mill)
            until(lambda: deployment.mill.status().lag == 0)
            worker.terminate()
            assert worker.wait() == 0
            _write_json(release / "kafka-contents.json.xz", history.contents(deployment.mill))
        producer = Producer({"bootstrap.servers": broker.address})
        unread = json.dumps(history.UNREAD).encode()
        producer.produce(f"{deployment.prefix}artifacts", unread, b"tides", headers=[("traceparent", _TRACE)])
        assert producer.flush(60) == 0
        producer.close()
        _write_json(release / "kafka-topics.json.xz", topics.save(broker.address, deployment.prefix))
    finally:
        broker.kill()
    # RocksDB writes the host's name into its files. A worker restores these tables from the changelogs.
    shutil.rmtree("data/workers")
    _write_folder(release / "kafka-folder.zip", Path("data"))


def _write_json(file, document):
    data = json.dumps(document, indent=1).encode()
    _check_no_path(file.name, data)
    file.write_bytes(lzma.compress(data))


def _write_folder(file, folder):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                _check_no_path(path, path.read_bytes())
                archive.write(path, path.relative_to(folder))


def _check_no_path(name, data):
    for path in (Path.cwd().parent, Path(factmill.__file__).parent, support.ROOT):
        assert os.fsencode(path) not in data, f"{name} names {path}"


@contextlib.contextmanager
def _scratch_folder():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        folder.mkdir()
        with contextlib.chdir(folder):
            yield


def main(name):
    for variable in [variable for variable in os.environ if variable.startswith("FACTMILL_")]:
        del os.environ[variable]
    release = RELEASES / name
    release.mkdir(parents=True)
    print(f"Writing {release} with {Path(factmill.__file__).resolve().parent}")
    with _scratch_folder():
        (release / "surface.json").write_text(surface.as_text(surface.describe()))
    with EmbeddingApi() as api, Trackers() as tracker:
        tracker.youtrack["PAY-1"] = youtrack_issue(1)
        settings = history.settings(api) | {"youtrack": {"url": tracker.url, "token": TOKEN}}
        for write in (write_embedded, write_kafka):
            with _scratch_folder():
                write(release, settings)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
