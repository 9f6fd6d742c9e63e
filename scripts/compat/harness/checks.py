"""How two replies are compared. The default is byte for byte; each other check gives up only
what is unordered, random or tied to the clock."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.wire import SILENCE, Command, Connection, Reply


@dataclass
class Pair:
    """One connection to the oracle and one to the server under test."""

    oracle: Connection
    subject: Connection
    skew_ms: int = 0
    """The most by which the two can have differed on when a command ran."""

    def pipeline(self, requests: Sequence[Command]) -> list[tuple[Reply, Reply]]:
        started = time.monotonic()
        replies = zip(self.oracle.pipeline(requests), self.subject.pipeline(requests), strict=True)
        self.skew_ms = max(self.skew_ms, int((time.monotonic() - started) * 1000) + 1)
        return list(replies)

    def call(self, request: Command) -> tuple[Reply, Reply]:
        return self.pipeline([request])[0]


@dataclass(frozen=True)
class Mismatch:
    expected: Reply
    actual: Reply


_KEY_LIST_FAULTS = re.compile(
    rb"not an integer|numkeys|[Nn]umber of key|at least 1 input key|Missing GROUP|syntax error"
)


def may_lack_key_list(refusal: Reply) -> bool:
    """Where a request's count or list of keys is malformed, the two servers guess differently
    at its keys. Both refuse it, but one may say first that those keys are in several slots."""
    return refusal.is_error and _KEY_LIST_FAULTS.search(refusal.raw) is not None


def _crosses_slots(reply: Reply) -> bool:
    return reply.raw.startswith(b"-CROSSSLOT ")


def as_utf8(error: bytes) -> bytes:
    """Redis quotes any bytes in an error. Levee keeps it UTF-8, which is how clients decode it."""
    return error.decode(errors="replace").encode()


@dataclass(frozen=True)
class Compare:
    """Judges by the two replies alone, so the command may be pipelined with its neighbours."""

    agree: Callable[[Reply, Reply], bool]

    def judge(self, expected: Reply, actual: Reply) -> Mismatch | None:
        if SILENCE in (expected, actual):
            return Mismatch(expected, actual)
        if expected.raw == actual.raw:
            return None
        if expected.is_error and as_utf8(expected.raw) == actual.raw:
            return None
        if _crosses_slots(expected) and may_lack_key_list(actual):
            return None
        if _crosses_slots(actual) and may_lack_key_list(expected):
            return None
        # No other error is forgiven, whatever the check allows.
        if expected.is_error or actual.is_error or not self.agree(expected, actual):
            return Mismatch(expected, actual)
        return None


Dialogue = Callable[[Pair, Command], Mismatch | None]
"""Sends the command itself, with whatever else it needs to judge it."""

Check = Compare | Dialogue

exact = Compare(lambda _expected, _actual: False)


def after(normalise: Callable[[Reply], object]) -> Compare:
    """The replies have the same RESP type, and are equal once normalised."""
    return Compare(
        lambda expected, actual: (
            expected.kind == actual.kind and normalise(expected) == normalise(actual)
        )
    )


def fields(reply: Reply) -> list[tuple[bytes | None, Reply]]:
    """The entries of a map, in either protocol."""
    pairs = zip(reply.items[::2], reply.items[1::2], strict=True)
    return [(name.text, value) for name, value in pairs]


def shape(reply: Reply) -> object:
    """RESP types and lengths, without the scalars' contents."""
    return reply.kind, reply.text is None, [shape(item) for item in reply.items]


same_shape = after(shape)
unordered = after(lambda reply: sorted(item.raw for item in reply.items))
unordered_pairs = after(lambda reply: sorted((name, value.raw) for name, value in fields(reply)))
help_text = after(lambda reply: {item.kind for item in reply.items})


def unpipelined(compare: Compare = exact) -> Dialogue:
    return lambda pair, request: compare.judge(*pair.call(request))


def member_of(listing: Callable[[Command], Command]) -> Dialogue:
    """The reply is a random pick from what the oracle answers to the `listing` command."""

    def check(pair: Pair, request: Command) -> Mismatch | None:
        members = pair.oracle.call(*listing(request)).items
        return Compare(lambda _, actual: actual in members).judge(*pair.call(request))

    return check


def full_iteration(cursor_index: int, items_per_entry: int = 1) -> Dialogue:
    """Cursors and pages are each server's own; a whole iteration must yield the same set."""
    most_pages = 10_000

    def iterate(connection: Connection, request: Command) -> Reply:
        found: set[bytes] = set()
        words = list(request)
        for _ in range(most_pages):
            reply = connection.call(*words)
            if [reply.kind, *(item.kind for item in reply.items)] != [b"*", b"$", b"*"]:
                return reply
            cursor, page = reply.items
            for start in range(0, len(page.items), items_per_entry):
                found.add(b"".join(i.raw for i in page.items[start : start + items_per_entry]))
            if cursor.text == b"0":
                return Reply(b"(all pages) " + b"".join(sorted(found)))
            words[cursor_index] = cursor.text or b""
        raise AssertionError(f"{request} did not finish in {most_pages} pages")

    return lambda pair, request: exact.judge(
        iterate(pair.oracle, request), iterate(pair.subject, request)
    )
