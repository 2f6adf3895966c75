"""Captures one broker's loopback traffic and decodes it with tshark. Capturing needs root or CAP_NET_RAW."""

import socket
import uuid
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from harness import install
from harness.brokers import Broker
from harness.process import Processes, run, wait_for


class Frame(NamedTuple):
    """A request or a reply."""

    connection: int
    is_request: bool
    api_key: int
    version: int
    known: bool
    """Whether tshark knows this version. It reads a newer one by an older layout, with random results."""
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
        decode = ["-d", f"tcp.port=={self._port},kafka", "-o", "tcp.reassemble_out_of_order:TRUE", "-Y", "kafka"]
        # Only this format keeps apart the messages that share a packet.
        tree = run(["tshark", "-n", "-r", self._process.stdout, *decode, "-Tpdml", "-J", "tcp kafka _ws.malformed"])
        return [frame for packet in ElementTree.fromstring(tree) for frame in self._frames(packet)]

    def _frames(self, packet: Element) -> Iterator[Frame]:
        connection, port = (_number(packet.find(f"*/field[@name='tcp.{it}']")) for it in ("stream", "dstport"))
        is_request = port == self._port
        for layer, following in zip_longest(packet, packet[1:]):
            key = layer.find("field[@name='kafka.api_key']")
            # tshark makes nothing of a reply whose request it gave up on.
            if layer.get("name") != "kafka" or key is None:
                continue
            version = layer.find(f"field[@name='kafka.{'api_version' if is_request else 'response.version'}']")
            known = version is not None and version.find(".//*[@name='kafka.unsupported_api_version']") is None
            gave_up = following is not None and following.get("name") == "_ws.malformed"
            malformed = gave_up or layer.find(".//*[@name='_ws.malformed']") is not None
            yield Frame(connection, is_request, _number(key), _number(version), known, malformed)

    def _catch_up(self) -> None:
        """Waits until a datagram sent now is in the file, and with it all earlier packets."""
        token = uuid.uuid4().bytes
        with socket.socket(type=socket.SOCK_DGRAM) as sender:

            def captured() -> bool:
                sender.sendto(token, ("127.0.0.1", self._port))
                return token in self._process.stdout.read_bytes()

            wait_for("the capture to catch up", captured, self._process)


def _number(field: Element | None) -> int:
    assert field is not None, "tshark's output lacks a field"
    return int(field.attrib["show"])
