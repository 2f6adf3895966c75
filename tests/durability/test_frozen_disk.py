"""While one of two disks takes no write, the other's partitions go on, and nothing is lost."""

import os

import pytest
from confluent_kafka import Producer

from harness.disks import frozen, own_disk
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS

pytestmark = [
    pytest.mark.klamm_only,
    pytest.mark.full,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount and freeze a file system"),
]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_frozen_disk_holds_up_only_its_own_partitions(start_broker, tmp_path, is_first):
    with own_disk(tmp_path) as disk:
        directories = [disk / "data", tmp_path / "other"][:: 1 if is_first else -1]
        broker = start_broker({"log.dirs": ",".join(map(str, directories))})
        observer = Observer(broker)
        observer.create_topic("orders", 2)
        stuck = int((disk / "data" / "orders-1").exists())
        producers = [Producer(client_settings(broker)) for _ in range(2)]

        def write(partition, value):
            producers[partition].produce("orders", value, partition=partition)
            return producers[partition]

        assert [write(it, b"before").flush(PATIENCE_SECONDS) for it in range(2)] == [0, 0]
        with frozen(disk):
            assert write(stuck, b"held").flush(0.2) == 1
            for _ in range(20):
                assert write(1 - stuck, b"passed").flush(PATIENCE_SECONDS) == 0
        assert producers[stuck].flush(PATIENCE_SECONDS) == 0
        broker.kill_and_restart()
        assert len(observer.read("orders")) == 2 + 1 + 20
        broker.stop()
