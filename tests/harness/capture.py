"""Captures one broker's loopback traffic and decodes it with tshark. Capturing needs root or CAP_NET_RAW."""

import socket
import uuid
from itertools import zip_longest
from typing import NamedTuple

from harness import install
from harness.brokers import Broker
from harness.process import Processes, run, wait_for


class Frame(NamedTuple):
    """A request or a reply. `malformed` holds for every frame that ends in a packet tshark could not decode."""

    connection: int
    is_request: bool
    api_key: int
    version: int
    malformed: bool


class Capture:
    def __init__(self, processes: Processes, broker: Broker, *, replies: bool = True) -> None:
        install.program("tshark")
        self._port = broker.port
        traffic = f"host 127.0.0.1 and (tcp {'' if replies else 'dst'} port {self._port} or udp port {self._port})"
        self._process = processes.start("dumpcap", ["dumpcap", "-q", "-B", "64", "-i", "lo", "-f", traffic, "-w", "-"])
        self._catch_up()

    def finish(self) -> list[Frame]:
        self._catch_up()
        self._process.stop()
        fields = ["tcp.stream", "tcp.dstport", "kafka.api_key", "kafka.api_version", "_ws.malformed"]
        decode = ["-d", f"tcp.port=={self._port},kafka", "-o", "tcp.reassemble_out_of_order:TRUE", "-Y", "kafka"]
        table = run(
            ["tshark", "-n", "-r", self._process.stdout, *decode, "-Tfields", *(f"-e{name}" for name in fields)]
        )
        frames = []
        for row in table.splitlines():
            connection, port, keys, versions, malformed = row.split("\t")
            # A reply has no version of its own, and one packet may hold several replies.
            for key, version in zip_longest(keys.split(","), versions.split(",")):
                is_request = int(port) == self._port
                frames.append(Frame(int(connection), is_request, int(key or -1), int(version or -1), bool(malformed)))
        return frames

    def _catch_up(self) -> None:
        """Waits until a datagram sent now is in the file, and with it all earlier packets."""
        token = uuid.uuid4().bytes
        with socket.socket(type=socket.SOCK_DGRAM) as sender:

            def captured() -> bool:
                sender.sendto(token, ("127.0.0.1", self._port))
                return token in self._process.stdout.read_bytes()

            wait_for("the capture to catch up", captured, self._process)
