"""Java's share consumer, while its broker is killed."""

import pytest

from clients.queues import consume_through


@pytest.mark.kills_broker
def test_no_record_is_lost_and_no_accepted_one_comes_again(broker, observer, processes, name, full):
    observer.create_topic(name, 3)
    consume_through([broker.kill_and_restart] * (5 if full else 1), lambda: observer, processes, broker.address, name)
