"""The kinds of client. Each has keys of its own, so it knows what they must hold."""

import socket
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import Any

from .wire import Connection, Refusal, Word, encode

KEYS = 40
ACCOUNTS = 12
Request = Sequence[Word]


class ViolationError(Exception):
    """The cluster has broken a promise."""


@dataclass
class Client:
    name: str
    connection: Connection
    may_be_dropped: bool
    """Whether its router is one that gets killed."""
    tally: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.random = Random(self.name)

    def step(self) -> None:
        raise NotImplementedError

    def audit(self) -> None:
        """Checks all its keys, once the cluster is calm."""

    def attempt(self, *requests: Request) -> list[Any]:
        """The replies. A lost connection gives each request an unknown outcome."""
        try:
            replies = self.connection.pipeline(*requests)
        except ConnectionError as error:
            self.require(self.may_be_dropped, f"its router dropped it: {error}")
            unapplied = isinstance(error, ConnectionRefusedError)
            replies = [Refusal("TRYAGAIN" if unapplied else "UNCERTAIN")] * len(requests)
        for request, reply in zip(requests, replies, strict=True):
            if isinstance(reply, Refusal):
                self.require(reply.is_expected, f"{request[:2]} got {reply.text}")
            self.tally["refused" if isinstance(reply, Refusal) else "answered"] += 1
        return replies

    def insist(self, request: Request) -> Any:  # noqa: ANN401
        (reply,) = self.connection.pipeline(request)
        self.require(not isinstance(reply, Refusal), f"{request[:2]} got {reply} in the calm")
        return reply

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise ViolationError(f"{self.name}: {complaint}")


def register(kind: int, key: str, number: int) -> tuple[Request, Request]:
    """How to store a number in a value of each type, and how to read it back."""
    push = "redis.call('LPUSH', KEYS[1], ARGV[1]) return redis.call('LTRIM', KEYS[1], 0, 200)"
    last = (
        "local e = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1] return e and e[2][2]"
    )
    only = "redis.call('DEL', KEYS[1]) return redis.call('SADD', KEYS[1], ARGV[1])"
    return [
        (("SET", key, number, "EX", 86_400), ("GET", key)),
        (("HSET", key, "n", number, f"f{number % 600}", "x" * 80), ("HGET", key, "n")),
        (("ZADD", key, number, "n", number, f"m{number % 200}"), ("ZSCORE", key, "n")),
        (("EVAL", push, 1, key, number), ("LINDEX", key, 0)),
        (("XADD", key, "MAXLEN", 200, "*", "n", number), ("EVAL_RO", last, 1, key)),
        (("EVAL", only, 1, key, number), ("SRANDMEMBER", key)),
    ][kind % 6]


class Writer(Client):
    """Writes rising numbers. A key must hold the last that was acknowledged, or one in doubt."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.numbers = count(1)
        self.acknowledged = [0] * KEYS
        self.doubtful: list[set[int]] = [set() for _ in range(KEYS)]

    def step(self) -> None:
        index, number = self.random.randrange(KEYS), next(self.numbers)
        write, read = register(index, f"{self.name}:{index}", number)
        (found,) = self.attempt(read)
        if not isinstance(found, Refusal):
            self.check(index, found)
        (reply,) = self.attempt(write)
        if not isinstance(reply, Refusal):
            self.acknowledged[index] = number
            self.tally["acknowledged writes"] += 1
        elif not reply.is_unapplied:
            self.doubtful[index].add(number)

    def check(self, index: int, found: str | None) -> None:
        number, wanted = int(found or 0), self.acknowledged[index]
        # A write that was given up on may still be on its way, and land after later ones.
        is_right = number == wanted or number in self.doubtful[index]
        self.require(is_right, f"key {index} holds {number}, after {wanted} was acknowledged")

    def audit(self) -> None:
        for index in range(KEYS):
            self.check(index, self.insist(register(index, f"{self.name}:{index}", 0)[1]))


class Banker(Client):
    """Moves money in transactions across shards, and counts them in the same."""

    committed = doubtful = 0

    def step(self) -> None:
        source, target = (f"{self.name}:{it}" for it in self.random.sample(range(ACCOUNTS), 2))
        amount = self.random.randrange(100)
        watches = [("WATCH", source)] * self.random.randrange(2)
        moves = [("DECRBY", source, amount), ("INCRBY", target, amount), ("INCR", self.name)]
        *_, outcome = self.attempt(*watches, ("MULTI",), *moves, ("EXEC",))
        self.committed += isinstance(outcome, list)
        self.tally["acknowledged writes"] += isinstance(outcome, list)
        self.doubtful += isinstance(outcome, Refusal) and not outcome.is_unapplied
        if self.random.random() < 0.2:
            *_, outcome = self.attempt(("MULTI",), self.statement(), ("EXEC",))
            if isinstance(outcome, list) and isinstance(outcome[0], list):
                self.check(outcome[0])

    def statement(self) -> Request:
        return ("MGET", self.name, *(f"{self.name}:{it}" for it in range(ACCOUNTS)))

    def check(self, statement: list[str | None]) -> None:
        transfers, *balances = (int(it or 0) for it in statement)
        self.require(sum(balances) == 0, f"a transfer is half done: {balances}")
        is_right = self.committed <= transfers <= self.committed + self.doubtful
        self.require(is_right, f"{transfers} transfers, after {self.committed} were acknowledged")

    def audit(self) -> None:
        self.check(self.insist(self.statement()))


class Courier(Client):
    """Pushes a job to a connection of its own that is blocked in a pop."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.numbers = count(1)
        self.worker = Connection(self.connection.port)
        self.pending: set[int] = set()
        self.last_taken = self.doubtful_pops = 0

    def step(self) -> None:
        try:
            self.worker.send(encode(("BLPOP", self.name, 1)))
            number = next(self.numbers)
            if not isinstance(self.attempt(("RPUSH", self.name, number))[0], Refusal):
                self.pending.add(number)
                self.tally["acknowledged writes"] += 1
            taken = self.worker.receive()
        except ConnectionError as error:
            self.require(self.may_be_dropped, f"its router dropped it: {error}")
            self.worker.close()
            self.doubtful_pops += not isinstance(error, ConnectionRefusedError)
            return
        if isinstance(taken, Refusal):
            self.require(taken.is_expected, f"BLPOP got {taken.text}")
            self.doubtful_pops += not taken.is_unapplied
        elif taken:
            self.require(int(taken[1]) != self.last_taken, f"job {taken[1]} came twice")
            self.last_taken = int(taken[1])
            self.pending.discard(self.last_taken)

    def audit(self) -> None:
        lost = self.pending - set(map(int, self.insist(("LRANGE", self.name, 0, -1))))
        self.require(len(lost) <= self.doubtful_pops, f"jobs {sorted(lost)} are lost")


class Announcer(Client):
    """Publishes to a subscriber of its own. Messages may be lost in a fault, but never repeat."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.numbers = count(1)
        self.subscriber = Connection(self.connection.port)
        self.heard: set[int] = set()

    def step(self) -> None:
        try:
            if self.subscriber.socket is None:
                self.subscriber.send(encode(("SUBSCRIBE", self.name)))
            self.attempt(("PUBLISH", self.name, next(self.numbers)))
            self.subscriber.send(encode(("PING",)))
            while not isinstance(push := self.subscriber.receive(), Refusal) and push[0] != "pong":
                if push[0] == "message":
                    self.require(int(push[2]) not in self.heard, f"message {push[2]} came twice")
                    self.heard.add(int(push[2]))
                    self.tally["messages"] += 1
        except ConnectionError:
            # A router closes a subscriber whose subscription it could not confirm.
            self.subscriber.close()

    def audit(self) -> None:
        self.require(bool(self.heard), "no message has arrived")


class Cache(Client):
    """Pipelines of whatever else there is, on keys that soon expire."""

    def requests(self) -> Iterator[Request]:
        pick, lifetime = self.random.randrange, self.random.randrange(1, 5000)
        key, member = f"cache:{pick(2000)}", pick(300)
        yield "SET", key, "v" * self.random.choice((10, 100, 1000, 20_000)), "PX", lifetime
        yield "MGET", *(f"cache:{pick(2000)}" for _ in range(10))
        for request in (
            ("PFADD", f"visitors:{pick(20)}", member),
            ("SETBIT", f"bits:{pick(20)}", member * 100, 1),
            ("GEOADD", f"places:{pick(20)}", member / 10, member / 10, member),
            ("SADD", f"tags:{pick(20)}", f"tag{member}"),
            ("BF.ADD", f"seen:{pick(20)}", member),
            ("HSET", f"fields:{pick(20)}", member, member),
        ):
            yield request
            yield "PEXPIRE", request[1], lifetime
        yield "HPEXPIRE", f"fields:{pick(20)}", lifetime, "FIELDS", 1, member
        yield "CL.THROTTLE", f"rate:{pick(20)}", 10, 100, 1
        yield "SCAN", 0, "COUNT", 10

    def step(self) -> None:
        self.attempt(*self.requests())


@dataclass
class Passerby(Client):
    """Connects to any server, starts something, and goes: politely, or by a reset."""

    ports: Sequence[int] = ()

    def step(self) -> None:
        key, whole = f"passing:{self.random.randrange(50)}", encode(("SET", "never", "v" * 50_000))
        opening = self.random.choice(
            (
                b"",
                whole[: self.random.randrange(len(whole))],
                encode(("BLPOP", key, 0)),
                encode(("SUBSCRIBE", key), ("PSUBSCRIBE", f"{key}*")),
                encode(("WATCH", key), ("MULTI",), ("SET", "never", 1)),
                encode(("HELLO", 3), ("CLIENT", "TRACKING", "ON"), ("GET", key)),
                encode(("SELECT", 1), *[("GET", key)] * 50),
                b"*2\r\n$x\r\n",
            )
        )
        visit = Connection(self.random.choice(self.ports))
        try:
            visit.send(opening)
        except OSError:
            return
        if visit.socket and self.random.random() < 0.5:
            visit.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        # It stays until the next comes, so that what it began gets under way.
        self.connection.close()
        self.connection = visit
        self.tally["passing connections"] += 1

    def audit(self) -> None:
        self.connection.close()
        self.connection = Connection(self.ports[0])
        self.require(self.insist(("EXISTS", "never")) == 0, "half a request was applied")
