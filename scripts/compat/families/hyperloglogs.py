"""HyperLogLogs, whose very bytes must be Redis's."""

from harness.checks import Mismatch, Pair, exact
from harness.grammar import Draw, Family, Rule, Term, between, maybe, one_of, several, step
from harness.terms import key, value
from harness.wire import Command

STALE_HEADER = b"HYLL\x01" + bytes(10) + b"\x80"


def many(draw: Draw) -> Term:
    """Enough, at times, to turn a value dense."""
    return (between(0, 20_000),) * int(2500 ** draw.random.random())


def crafted(draw: Draw) -> Term:
    """A dense value with ranks that real elements would take years to reach."""
    low = draw.random.randint(0, 40)
    ranks = [draw.random.randint(low, low + 11) for _ in range(64)]
    packed = sum(rank << 6 * at for at, rank in enumerate(ranks)).to_bytes(48, "little")
    return b"HYLL" + bytes(11) + b"\x80" + packed * 256


def unless_corrupt(pair: Pair, request: Command) -> Mismatch | None:
    """Redis may add to a corrupt value. Levee refuses, as both do when asked to count it."""
    actual = pair.subject.call(*request)
    if actual.raw.startswith(b"-INVALIDOBJ "):
        return exact.judge(pair.oracle.call("PFCOUNT", request[1], request[1]), actual)
    return exact.judge(pair.oracle.call(*request), actual)


CORRUPT = [
    request
    for body in (b"", b"\x7f\xfe", b"\x7f\xff\x80", b"\x7f\xff" * 70_000)
    for request in (
        step("SET", "a", STALE_HEADER + body),
        step("PFCOUNT", "a"),
        step("PFCOUNT", "a", "b"),
        step("PFMERGE", "b", "a"),
        step("EXISTS", "b"),
    )
]

FAMILY = Family(
    rules=[
        Rule("PFADD", key, maybe(several(value)), check=unless_corrupt, weight=3),
        Rule("PFADD", key, many, check=unless_corrupt, weight=3),
        Rule("PFCOUNT", one_of(key, several(key)), weight=3),
        Rule("PFMERGE", several(key), weight=2),
        Rule("GET", key, weight=2),
        Rule("DEL", key, weight=3),
        Rule("SET", key, one_of(crafted, b"HYLL", b"HYLL" + bytes(20)), weight=0.3),
    ],
    scripts=[CORRUPT],
)
