"""DUMP and RESTORE, and the same for functions. Each server must accept the other's payloads."""

from harness.checks import Mismatch, Pair, exact
from harness.grammar import Family, Rule, Step, between, mostly, one_of, options, step
from harness.terms import INSTANTS_MS, key, not_an_integer
from harness.wire import Command

CRC64_POLYNOMIAL = 0x95AC9329AC4BC9B5


def sealed(contents: bytes, version: int = 11) -> bytes:
    checked, checksum = contents + version.to_bytes(2, "little"), 0
    for byte in checked:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum >> 1 ^ CRC64_POLYNOMIAL * (checksum & 1)
    return checked + checksum.to_bytes(8, "little")


def exchanged(pair: Pair, request: Command) -> Mismatch | None:
    """The bytes may differ, so each restores the other's, and later reads compare the results."""
    expected, actual = pair.call(request)
    if expected.kind != b"$" or expected.text is None or actual.text is None or actual.is_error:
        return exact.judge(expected, actual)
    return exact.judge(
        pair.oracle.call("RESTORE", request[1], 0, actual.text, "REPLACE"),
        pair.subject.call("RESTORE", request[1], 0, expected.text, "REPLACE"),
    )


def libraries_exchanged(pair: Pair, request: Command) -> Mismatch | None:
    expected, actual = pair.call(request)
    return exact.judge(
        pair.oracle.call("FUNCTION", "RESTORE", actual.text or b"", "FLUSH"),
        pair.subject.call("FUNCTION", "RESTORE", expected.text or b"", "FLUSH"),
    )


def library(name: str, function: str, result: int) -> bytes:
    source = (
        f"#!lua name={name}\nredis.register_function('{function}', function() return {result} end)"
    )
    return b"\xf5" + (0x4000 | len(source)).to_bytes(2) + source.encode()


def restoring(*libraries: bytes, policy: str = "APPEND") -> list[Step]:
    calls = [step("FCALL", name, 0) for name in "fgh"]
    return [step("FUNCTION RESTORE", sealed(b"".join(libraries)), policy), *calls]


STRING = sealed(b"\x00\x05hello")
sound = one_of(
    *(STRING, sealed(b"\x00\xc1\x39\x30", 6), sealed(b"\x01\x02\x01x\xc0\x07")),
    *(sealed(b"\x02\x02\x01x\x01y", 14), sealed(b"\x04\x01\x01a\x01b")),
    sealed(b"\x03\x02\x01x\x031.5\x01y\xff", 7),
)
unsound = one_of(
    *(b"", b"x", STRING[:-1] + b"?", sealed(b"\x00\x01x", 15), sealed(b"\x00\x3fx")),
    *(sealed(b"\x01\x00"), sealed(b"\x02\x02\x01x\x01x"), sealed(b"\x03\x01\x01x\xfd", 7)),
)
payload = mostly(sound, unsound)
usage = (
    ("IDLETIME", mostly(between(0, 10**6), -1, not_an_integer)),
    ("FREQ", mostly(between(0, 255), -1, 256, not_an_integer)),
)
ttl = mostly(0, between(10**13, 10**14), between(10**13, 10**14), -1, not_an_integer)

FAMILY = Family(
    rules=[
        Rule("DUMP", key, check=exchanged, weight=8),
        Rule("RESTORE", key, ttl, payload, options("REPLACE", "REPLACE", *usage), weight=2),
        Rule("RESTORE", key, one_of(0, 1, *INSTANTS_MS), payload, b"ABSTTL", options("REPLACE")),
        Rule("DEL", key),
    ],
    scripts=[
        [
            step("RESTORE", "k", 0, STRING, "IDLETIME", 5000),
            step("EVAL", "return math.floor(redis.call('OBJECT', 'IDLETIME', 'k') / 100)", 0),
        ],
        [
            step("FUNCTION FLUSH"),
            step("FUNCTION DUMP", check=libraries_exchanged),
            *restoring(library("a", "f", 1)),
            *restoring(library("b", "g", 2), library("a", "f", 3)),
            *restoring(library("b", "g", 4), library("c", "f", 5), policy="REPLACE"),
            *restoring(library("b", "f", 6), library("a", "g", 7), policy="REPLACE"),
            step("FUNCTION DUMP", check=libraries_exchanged),
            *restoring(),
            *restoring(library("c", "h", 8), b"\x00\x01x", policy="FLUSH"),
            *restoring(library("c", "h", 9), policy="FLUSH"),
            *restoring(policy="other"),
            step("FUNCTION RESTORE", "x"),
            step("FUNCTION RESTORE", "x", "FLUSH", "more"),
            step("FUNCTION FLUSH"),
        ],
    ],
)
