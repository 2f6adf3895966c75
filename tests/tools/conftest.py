import pytest

from harness.brokers import Broker
from harness.process import Processes
from tools.commands import Tools


@pytest.fixture
def tools(broker: Broker, processes: Processes) -> Tools:
    return Tools(broker, processes)
