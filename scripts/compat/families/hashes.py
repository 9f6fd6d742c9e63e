"""Hashes, packed and big, and the deadlines of their fields."""

from harness.checks import (
    Compare,
    Dialogue,
    Mismatch,
    Pair,
    full_iteration,
    unordered,
    unordered_pairs,
)
from harness.expiry import then_expired
from harness.grammar import Draw, Family, Rule, Term, maybe, mostly, one_of, options, several, step
from harness.members import many, member, pick_count, random_picks, scan_options, scan_start
from harness.terms import (
    floating,
    integer,
    key,
    not_an_integer,
    seconds,
    unix_milliseconds,
    unix_seconds,
    value,
    word,
)
from harness.terms import milliseconds as key_milliseconds
from harness.wire import Command, Reply, command

content = mostly(one_of(word, integer, floating), value)
milliseconds = mostly(key_milliseconds, 2**46)
instant = mostly(unix_milliseconds, 2**46 - 1, 2**46)
condition = mostly(maybe(one_of("NX", "XX", "GT", "LT")), options("NX", "XX", "GT", "LT"))
expiry = one_of(("EX", seconds), ("PX", milliseconds), ("EXAT", unix_seconds), ("PXAT", instant))


def many_fields(draw: Draw) -> Term:
    return tuple(many(b"%d", b"f%d")(draw))


def many_pairs(draw: Draw) -> Term:
    return tuple((name, word) for name in many(b"%d", b"f%d")(draw))


def listed(*each: Term) -> Term:
    def choose(draw: Draw) -> Term:
        count = draw.random.randint(1, 4)
        stated = mostly(count, count, count, 0, -1, count + 1, 2**31, not_an_integer)
        return ("FIELDS", stated, (each,) * count)

    return choose


def around(fields: Term, option: Term) -> Term:
    return mostly((option, fields), (fields, option), (option, fields, option), (fields, fields))


def times(unit_ms: int) -> Dialogue:
    """Each time differs by the clock alone: once when it was set, and once when read."""

    def check(pair: Pair, request: Command) -> Mismatch | None:
        replies = pair.call(request)
        slack = -(-2 * pair.skew_ms // unit_ms)

        def agree(expected: Reply, actual: Reply) -> bool:
            ours, theirs = ([item.integer or 0 for item in r.items] for r in (actual, expected))
            return len(ours) == len(theirs) and all(
                a == b or (min(a, b) > 0 and abs(a - b) <= slack)
                for a, b in zip(ours, theirs, strict=True)
            )

        return Compare(agree).judge(*replies)

    return check


def then_removed(pair: Pair, request: Command) -> Mismatch | None:
    """Redis counts an expired field until something reads it. Levee does not."""
    mismatch = then_expired(pair, request)
    pair.pipeline([command("HGETEX", *request[1:2], "FIELDS", 1, name) for name in request[5:]])
    return mismatch


def scans(pair: Pair, request: Command) -> Mismatch | None:
    has_values = b"NOVALUES" not in (argument.upper() for argument in request)
    return full_iteration(2, 2 if has_values else 1)(pair, request)


fields = listed(member)

FAMILY = Family(
    setup=[Rule("HSET", key, several(member, content))],
    inspect=lambda key: [
        step("HGETALL", key, check=unordered_pairs),
        step("HPEXPIRETIME", key, "FIELDS", 4, "a", "x", 0, 1, check=times(1)),
    ],
    rules=[
        Rule("DEL", key, weight=1.5),
        Rule("HSET", key, several(member, content), weight=4),
        Rule("HSET", key, many_pairs),
        Rule("HMSET", key, several(member, content)),
        Rule("HSETNX", key, member, content),
        Rule("HDEL", key, mostly(several(member), many_fields), weight=2),
        Rule("HINCRBY", key, member, integer),
        Rule("HINCRBYFLOAT", key, member, floating),
        *(Rule(name, key, member) for name in ("HGET", "HEXISTS", "HSTRLEN")),
        Rule("HMGET", key, mostly(several(member), many_fields)),
        Rule("HLEN", key),
        Rule("HKEYS", key, check=unordered, weight=0.5),
        Rule("HVALS", key, check=unordered, weight=0.5),
        Rule("HGETALL", key, check=unordered_pairs),
        Rule(
            "HRANDFIELD",
            key,
            maybe(pick_count, maybe("WITHVALUES")),
            check=random_picks(b"HKEYS", b"HGETALL"),
        ),
        Rule("HSCAN", key, scan_start, maybe("NOVALUES"), scan_options, check=scans),
        Rule("HEXPIRE", key, seconds, around(fields, condition)),
        Rule("HPEXPIRE", key, milliseconds, around(fields, condition)),
        Rule("HEXPIREAT", key, unix_seconds, around(fields, condition)),
        Rule("HPEXPIREAT", key, instant, around(fields, condition), weight=2),
        Rule("HPEXPIRE", key, 1, b"FIELDS", 3, member, member, member, check=then_removed),
        Rule("HPERSIST", key, fields),
        *(Rule(name, key, fields, check=times(1000)) for name in ("HTTL", "HEXPIRETIME")),
        *(Rule(name, key, fields, check=times(1)) for name in ("HPTTL", "HPEXPIRETIME")),
        Rule("HGETDEL", key, fields),
        Rule("HGETEX", key, around(fields, options(expiry, expiry, "PERSIST")), weight=2),
        Rule(
            "HSETEX",
            key,
            around(listed(member, content), options(expiry, expiry, "KEEPTTL", "FNX", "FXX")),
            weight=3,
        ),
    ],
    scripts=[
        [
            step("HSET", "h", "b", 1, "a", 2, "c", 3),
            step("HDEL", "h", "a"),
            step("HSET", "h", "a", 4, "b", "longer"),
            step("HGETALL", "h"),
            step("OBJECT ENCODING", "h"),
            step("HPEXPIREAT", "h", 4_102_444_800_001, "FIELDS", 1, "a"),
            step("HEXPIRETIME", "h", "FIELDS", 1, "a"),
            step("OBJECT ENCODING", "h"),
            step("HSET", "h", "c", "v" * 65),
            step("OBJECT ENCODING", "h"),
            step("HPEXPIRETIME", "h", "FIELDS", 2, "a", "b"),
        ]
    ],
)
