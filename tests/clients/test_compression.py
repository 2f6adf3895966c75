"""Each client frames compressed batches in its own way; the broker must accept them and store them as sent."""

import pytest

from clients.catalog import CLIENTS
from clients.records import assert_exactly_once, numbered
from harness.segments import stored_batches

QUICK = ["java-4.4.0", "confluent", "franz-go"]


@pytest.mark.parametrize(
    ("client", "codec"),
    [
        pytest.param(client, codec, id=f"{name}-{codec}", marks=() if name in QUICK else pytest.mark.full)
        for name, client in CLIENTS.items()
        for codec in client.codecs
        if codec != "none"
    ],
)
def test_compressed_batches_are_stored_as_sent(broker, observer, processes, name, client, codec):
    records = list(numbered(range(5000)))
    observer.create_topic(name, 1)
    client.produce(processes, broker.address, name, records, codec)

    assert_exactly_once(observer.read(name), records)
    # Clients leave a batch uncompressed when it would not shrink.
    assert {batch.codec for batch in stored_batches(broker, name, 0)} - {"none"} == {codec}
