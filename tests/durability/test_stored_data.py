"""Every build opens the directories that earlier releases wrote. They are never to be edited or made again."""

import shutil

import pytest

from harness import install
from harness.brokers import Klamm
from harness.observer import Observer
from harness.process import wait_for

STORED = install.TESTS / "data/stored"
RELEASES = sorted(STORED.glob("[0-9]*"))


@pytest.mark.klamm_only
@pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.name)
def test_a_released_directory_opens_whole(stored, tmp_path):
    """It holds a committed, an aborted and an open transaction with offsets, a plain commit, and a compacted topic."""
    shutil.copytree(stored, tmp_path / "broker/data")
    with Klamm(tmp_path / "broker", {"offsets.retention.minutes": "2000000000"}) as broker:
        observer = Observer(broker)

        def values(isolation):
            return [record.value for record in observer.read("orders", isolation)]

        # The open transaction is found, and ends because its time ran out long ago.
        observer.wait_until_stable("orders")
        first = wait_for("a transition", lambda: broker.events("txn.transition"), broker.process)[0]
        assert (first["transactional_id"], first["from"], first["cause"]) == ("shop", "Ongoing", "timeout")
        assert values("read_committed") == ["committed"] * 2
        assert values("read_uncommitted") == ["committed", "aborted", "open"] * 2
        assert [record[1:] for record in observer.read("latest")] == [(1, "b", "2"), (2, "a", "3"), (3, "c", "4")]
        assert observer.committed_offsets("plain", "orders") == {0: 1}
        assert observer.committed_offsets("transactional", "latest") == {0: 1}
        assert not broker.events("log.cut")


@pytest.mark.klamm_only
def test_a_released_journal_restores_what_the_segments_lack(tmp_path):
    """As after a power cut, only the journal has the second and third transaction."""
    shutil.copytree(STORED / "journal-1", tmp_path / "broker/data")
    with Klamm(tmp_path / "broker", {}) as broker:
        observer = Observer(broker)
        observer.wait_until_stable("orders")
        assert [it.value for it in observer.read("orders", "read_committed")] == ["stored", "journaled"] * 2
        everything = observer.read("orders", "read_uncommitted")
        assert [it.value for it in everything] == ["stored", "aborted", "journaled"] * 2
        assert len(broker.events("log.restored")) == 3


@pytest.mark.klamm_only
def test_a_released_write_behind_journal_restores_what_the_segments_lack(tmp_path):
    """After `kill -9` in `process` mode, only `klamm.journal.behind` has what follows the first record."""
    shutil.copytree(STORED / "write-behind-1", tmp_path / "broker/data")
    settings = {"klamm.durability": "process", "klamm.write.behind.min.partitions": "1", "klamm.write.behind.ms": "5"}
    with Klamm(tmp_path / "broker", settings) as broker:
        observer = Observer(broker)
        assert [it.value for it in observer.read("orders", "read_committed")] == ["stored", "journaled"] * 2
        everything = observer.read("orders", "read_uncommitted")
        assert [it.value for it in everything] == ["stored", "aborted", "journaled"] * 2
        assert len(broker.events("log.restored")) == 2
        assert not (broker.data / "klamm.journal.behind").exists()
