"""Strings and counters."""

from harness.checks import Mismatch, Pair, exact
from harness.grammar import (
    Draw,
    Family,
    Rule,
    Term,
    Via,
    between,
    mostly,
    one_of,
    options,
    several,
    step,
)
from harness.terms import (
    I64_MAX,
    floating,
    integer,
    key,
    milliseconds,
    not_an_integer,
    seconds,
    unix_milliseconds,
    unix_seconds,
    value,
    word,
)
from harness.wire import Command, Reply

LONGEST_STRING = 512 * 1024 * 1024

expiry = one_of(
    ("EX", seconds), ("PX", milliseconds), ("EXAT", unix_seconds), ("PXAT", unix_milliseconds)
)
counted_pairs = mostly(
    one_of((1, key, value), (2, key, value, key, value)),
    (one_of(0, -1, 100, not_an_integer), key, word),
)
condition = one_of(("IFEQ", word), ("IFNE", word))
index = mostly(integer, between(-50_000, 50_000))
write_offset = mostly(
    between(0, 70), between(0, 70_000), one_of(-1, LONGEST_STRING, I64_MAX), not_an_integer
)

# LCS takes quadratic time, so it has keys of its own that hold short texts.
text_key = one_of(b"{text}1", b"{text}2")


def text(draw: Draw) -> Term:
    return bytes(draw.random.choices(b"abc", k=draw.random.randint(0, 24)))


lcs_options = options("LEN", "IDX", "IDX", "WITHMATCHLEN", ("MINMATCHLEN", integer))


def as_get_then_del(pair: Pair, request: Command) -> Mismatch | None:
    """DELIFEQ is Valkey's, so Redis is asked for the same thing in two commands."""
    if len(request) != 3:
        expected = Reply(b"-ERR wrong number of arguments for 'delifeq' command\r\n", b"-")
    elif not (expected := pair.oracle.call("GET", request[1])).is_error:
        equal = expected.text == request[2]
        expected = pair.oracle.call("DEL", request[1]) if equal else Reply(b":0\r\n", b":")
    return exact.judge(expected, pair.subject.call(*request))


FAMILY = Family(
    setup=[Rule("SET", key, value, weight=3)],
    inspect=lambda key: [step("GET", key)],
    rules=[
        Rule("SET", key, value, options("NX", "XX", "GET", "KEEPTTL", expiry, condition), weight=6),
        Rule("SET", key, word),
        Rule("SETNX", key, value),
        Rule("SETEX", key, seconds, value),
        Rule("PSETEX", key, milliseconds, value),
        Rule("GET", key, weight=2),
        Rule("GETSET", key, value),
        Rule("GETDEL", key),
        Rule("GETEX", key, options(expiry, expiry, "PERSIST", one_of("KEEPTTL", "NX")), weight=2),
        Rule("DELEX", key, options(condition)),
        Rule("DELIFEQ", key, word, check=as_get_then_del, extension=True),
        Rule("MGET", several(key), split=True),
        Rule("MSET", several(key, value), split=True),
        Rule("MSETEX", counted_pairs, options("NX", "XX", "KEEPTTL", "GET", expiry)),
        Rule("MSETNX", several(key, value), split=True),
        Rule("APPEND", key, value, weight=2),
        Rule("STRLEN", key),
        Rule("GETRANGE", key, index, index, weight=2),
        Rule("SUBSTR", key, index, index),
        Rule("SETRANGE", key, write_offset, value, weight=2),
        Rule("INCR", key),
        Rule("DECR", key),
        Rule("INCRBY", key, integer),
        Rule("DECRBY", key, integer),
        Rule("INCRBYFLOAT", key, floating, weight=3),
        Rule("SET", text_key, text, via=Via.ONE_SHARD),
        Rule("LCS", text_key, text_key, lcs_options, weight=2, via=Via.ONE_SHARD),
        Rule("LCS", key, b"{a}missing", lcs_options, weight=0.3, via=Via.ONE_SHARD),
        Rule("LCS", b"{text}absent", b"{text}missing", lcs_options, weight=0.2, via=Via.ROUTER),
    ],
)
