"""One connection to one broker."""

import socket
import struct

from differential.batches import Fields
from differential.codec import exchange
from harness.process import PATIENCE_SECONDS

CLIENT_ID = "differential"
PASSWORD = "sesame"

# What stands for a reply where there is none.
CLOSED: Fields = {"Connection": "closed"}
SILENT: Fields = {"Connection": "silent"}


class Connection:
    """Connects at first use, and again after the broker has closed the connection."""

    def __init__(self, port: int, user: str | None = None) -> None:
        """With a user, it starts with SASL PLAIN."""
        self._port = port
        self._user = user
        self._socket: socket.socket | None = None
        self._correlation_id = 0

    def ask(self, api: str, version: int, fields: Fields) -> Fields:
        self.send(api, version, fields)
        return self.receive(api, version)

    def send(self, api: str, version: int, fields: Fields, client_id: str = CLIENT_ID, resize: int = 0) -> None:
        """`resize` adds spare bytes to the request or, if negative, cuts it short."""
        if self._socket is None:
            self._socket = socket.create_connection(("127.0.0.1", self._port), PATIENCE_SECONDS)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._user:
                self.ask("SaslHandshake", 1, {"Mechanism": "PLAIN"})
                reply = self.ask("SaslAuthenticate", 2, {"AuthBytes": f"\0{self._user}\0{PASSWORD}".encode()})
                assert reply["ErrorCode"] == "NONE", reply
        self._correlation_id += 1
        frame = exchange(api, version).encode(self._correlation_id, client_id, fields)
        frame = frame[:resize] if resize < 0 else frame + bytes(resize)
        self._socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive(self, api: str, version: int) -> Fields:
        try:
            frame = self._read(int.from_bytes(self._read(4)))
        except ConnectionError:
            self.close()
            return dict(CLOSED)
        return exchange(api, version).decode(self._correlation_id, frame)

    def receive_nothing(self) -> Fields:
        """Tells whether the last request left the connection open, by sending another."""
        try:
            return dict(CLOSED if self.ask("ApiVersions", 0, {}) == CLOSED else SILENT)
        except ConnectionError:
            self.close()
            return dict(CLOSED)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _read(self, size: int) -> bytes:
        assert self._socket, "nothing was sent"
        data = b""
        while len(data) < size:
            if not (piece := self._socket.recv(size - len(data))):
                raise ConnectionResetError
            data += piece
        return data
