"""A RESP connection that keeps the bytes of each reply, which client libraries hide."""

import select
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

Command = tuple[bytes, ...]

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 10

BLOB_KINDS = (b"$", b"=", b"!")
ITEMS_PER_ENTRY = {b"*": 1, b"~": 1, b">": 1, b"%": 2}


@dataclass(frozen=True)
class Reply:
    raw: bytes
    kind: bytes = b""
    """The RESP type byte."""
    text: bytes | None = None
    """A scalar's payload; None for aggregates and nulls."""
    items: tuple["Reply", ...] = ()
    """An aggregate's elements. A map alternates keys and values."""

    @property
    def is_error(self) -> bool:
        return self.kind in (b"-", b"!")

    @property
    def integer(self) -> int | None:
        return int(self.text) if self.kind == b":" and self.text else None


CLOSED = Reply(b"(connection closed)")
SILENCE = Reply(b"(no reply)")


def command(*words: str | bytes | int) -> Command:
    return tuple(word if isinstance(word, bytes) else str(word).encode() for word in words)


def encode(request: Command) -> bytes:
    return b"*%d\r\n" % len(request) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in request)


class Connection:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((HOST, port), TIMEOUT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unread = bytearray()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def call(self, *words: str | bytes | int) -> Reply:
        return self.pipeline([command(*words)])[0]

    def pipeline(self, requests: Sequence[Command]) -> list[Reply]:
        self.send(b"".join(map(encode, requests)))
        return [self.receive() for _ in requests]

    def send(self, data: bytes) -> None:
        """Reads while it writes: a server that applies back-pressure would otherwise deadlock."""
        unsent = memoryview(data)
        try:
            while unsent:
                readable, _, _ = select.select([self._socket], [self._socket], [], TIMEOUT_SECONDS)
                if readable:
                    self._fill()
                else:
                    unsent = unsent[self._socket.send(unsent) :]
        except ConnectionError:
            pass  # The next read reports the closure, after any reply that came before it.

    def finish_sending(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    def receive(self) -> Reply:
        try:
            return self._parse()
        except ConnectionError:
            return CLOSED
        except TimeoutError:
            # The rest of a pipeline need not wait as long again.
            self._socket.settimeout(0.001)
            return SILENCE

    def receive_until_closed(self) -> bytes:
        try:
            while True:
                self._fill()
        except ConnectionError:
            return self._take(len(self._unread))

    def _parse(self) -> Reply:
        while (end := self._unread.find(b"\r\n")) < 0:
            self._fill()
        line = self._take(end + 2)
        kind, head = line[:1], line[1:-2]
        if kind == b"_" or line in (b"$-1\r\n", b"*-1\r\n"):
            return Reply(line, kind)
        if kind in BLOB_KINDS:
            body = self._take(int(head) + 2)
            return Reply(line + body, kind, body[:-2])
        if kind in ITEMS_PER_ENTRY:
            items = tuple(self._parse() for _ in range(int(head) * ITEMS_PER_ENTRY[kind]))
            return Reply(line + b"".join(item.raw for item in items), kind, items=items)
        return Reply(line, kind, head)

    def _take(self, length: int) -> bytes:
        while len(self._unread) < length:
            self._fill()
        taken = bytes(self._unread[:length])
        del self._unread[:length]
        return taken

    def _fill(self) -> None:
        received = self._socket.recv(1 << 16)
        if not received:
            raise ConnectionResetError
        self._unread += received
