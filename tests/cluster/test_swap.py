"""An operator replaces Kafka's brokers with Klamm one at a time, on their directories, and then goes back."""

import pytest

from cluster.admin import Admin
from cluster.load import Load
from harness.cluster import Cluster

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]


@pytest.fixture
def cluster(controller, tmp_path):
    with Cluster(tmp_path, ["kafka"] * 3, controller=controller, dynamic_quorum=True) as running:
        yield running


def test_every_broker_is_swapped_and_swapped_back_under_load(cluster, processes, name):
    admin = Admin(cluster)
    # The first has an epoch for each transaction, and the second does not.
    with Load(admin, processes, name, ["java-4.4.0", "confluent"], restarts=1) as load:
        load.await_progress()
        for kind in ("klamm", "kafka"):
            for broker in cluster.brokers.values():
                broker.replace_with(kind)
                admin.await_in_sync()
                admin.elect_preferred()
                load.await_progress()
    for broker in cluster.brokers.values():
        assert broker.events("coordinator.loaded")
        assert not list(broker.data.glob("*-stray"))
