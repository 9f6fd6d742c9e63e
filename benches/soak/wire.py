"""A small RESP2 client."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..machine import HOST

Word = str | bytes | int | float
# Longer than a router waits for a silent node and then for its successor.
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Refusal:
    text: str

    @property
    def is_unapplied(self) -> bool:
        return self.text.startswith(("CLUSTERDOWN", "TRYAGAIN"))

    @property
    def is_expected(self) -> bool:
        """Whether a fault may rightly cause it."""
        doubts = ("UNCERTAIN", "PARTIAL", "ERR the transaction was applied")
        return self.is_unapplied or self.text.startswith(doubts)


def encode(*requests: Sequence[Word]) -> bytes:
    encoded = bytearray()
    for request in requests:
        encoded += b"*%d\r\n" % len(request)
        for word in request:
            raw = word if isinstance(word, bytes) else str(word).encode()
            encoded += b"$%d\r\n%b\r\n" % (len(raw), raw)
    return bytes(encoded)


class Connection:
    """Connects when it is first used, and again after it is closed or has failed."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.socket: socket.socket | None = None

    def send(self, data: bytes) -> None:
        if self.socket is None:
            self.socket = socket.create_connection((HOST, self.port), TIMEOUT_SECONDS)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.replies = self.socket.makefile("rb")
        self.socket.sendall(data)

    def pipeline(self, *requests: Sequence[Word]) -> list[Any]:
        try:
            self.send(encode(*requests))
            return [self.receive() for _ in requests]
        except OSError:
            self.close()
            raise

    def receive(self) -> Any:  # noqa: ANN401
        line = self.replies.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionResetError("the connection has ended")
        kind, text = line[:1], line[1:-2].decode()
        if text == "-1" and kind in b"$*":
            return None
        if kind == b"*":
            return [self.receive() for _ in range(int(text))]
        if kind == b"$":
            return self.replies.read(int(text) + 2)[:-2].decode()
        return int(text) if kind == b":" else Refusal(text) if kind == b"-" else text

    def close(self) -> None:
        if self.socket is not None:
            self.replies.close()
            self.socket.close()
            self.socket = None
