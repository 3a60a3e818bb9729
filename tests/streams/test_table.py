import random

import rocksdict
from aiokafka import TopicPartition

from factmill.streams.kafka import table
from tests.support import until


class OneStoreFile:
    def __init__(self, folder):
        self.db = rocksdict.Rdict(str(folder), rocksdict.Options(raw_mode=True))

    def open(self, partition):
        return self.db

    def close(self, partition):
        self.db.close()


def test_a_trickle_goes_to_disk_once_it_is_worth_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_FLUSH_SECONDS", 0)
    files, large = OneStoreFile(tmp_path), random.Random(0).randbytes(2**20)
    rows = table.Table(files, TopicPartition("changelog", 0), "instance", tombstone_life=3600)
    rows._open(end=0)

    rows.write([(b"small", b"row")], 1, 0)
    rows.write([(b"large", large)], 2, 0)

    [file] = until(files.db.live_files)
    assert (file["start_key"], file["end_key"]) == (b"\x00mark", b"small")
    assert file["size"] > len(large)
    assert rows.get(b"large") == large
    rows.close()
