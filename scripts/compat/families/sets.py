"""Sets of integers, packed sets and big ones."""

from harness.checks import Mismatch, Pair, full_iteration, unordered
from harness.grammar import (
    Draw,
    Family,
    Rule,
    Term,
    Via,
    between,
    maybe,
    mostly,
    one_of,
    options,
    several,
    step,
)
from harness.members import many, member, pick_count, random_picks, scan_options, scan_start
from harness.terms import extreme_integer, integer, key, not_an_integer
from harness.wire import Command, Reply

number = mostly(between(-3, 6), extreme_integer, between(-70_000, 70_000))


def many_members(draw: Draw) -> Term:
    return tuple(many(b"%d", b"%d", b"m%d")(draw))


def counted_keys(draw: Draw) -> Term:
    count = draw.random.randint(1, 3)
    return (mostly(count, 0, -1, count + 1, not_an_integer), (key,) * count)


def pops_alike(pair: Pair, request: Command) -> Mismatch | None:
    """Judges the picks, then has the oracle lose the members that the subject lost."""
    oracle_deadline = pair.oracle.call("PEXPIRETIME", *request[1:2]).integer
    if mismatch := random_picks(b"SMEMBERS")(pair, request):
        return mismatch
    left: Reply = pair.subject.call("SMEMBERS", *request[1:2])
    if left.items:
        expected = pair.oracle.call("SMEMBERS", request[1])
        if len(expected.items) != len(left.items):
            return Mismatch(expected, left)
        pair.oracle.call("DEL", request[1])
        pair.oracle.call("SADD", request[1], *(item.text or b"" for item in left.items))
        if oracle_deadline and oracle_deadline > 0:
            pair.oracle.call("PEXPIREAT", request[1], oracle_deadline)
    return None


FAMILY = Family(
    setup=[Rule("SADD", key, one_of(several(member), several(number)))],
    inspect=lambda key: [step("SMEMBERS", key, check=unordered)],
    rules=[
        Rule("DEL", key, weight=1.5),
        Rule("SADD", key, one_of(several(member), several(number)), weight=3),
        Rule("SADD", key, many_members),
        Rule("SREM", key, mostly(several(member), many_members), weight=2),
        Rule("SCARD", key),
        Rule("SISMEMBER", key, member),
        Rule("SMISMEMBER", key, mostly(several(member), many_members)),
        Rule("SMEMBERS", key, check=unordered),
        Rule("SMOVE", key, key, member, weight=2),
        Rule("SPOP", key, maybe(pick_count), check=pops_alike),
        Rule("SRANDMEMBER", key, maybe(pick_count), check=random_picks(b"SMEMBERS")),
        Rule("SSCAN", key, scan_start, scan_options, check=full_iteration(2)),
        Rule("SSCAN", key, 0, "NOVALUES", check=full_iteration(2), weight=0.1),
        Rule("SINTERCARD", counted_keys, options(("LIMIT", integer)), via=Via.ONE_SHARD),
        *(Rule(name, key, several(key), check=unordered) for name in ("SINTER", "SUNION", "SDIFF")),
        *(Rule(name, key, maybe(key), check=unordered) for name in ("SINTER", "SUNION", "SDIFF")),
        *(
            Rule(name, key, key, maybe(key))
            for name in ("SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE")
        ),
    ],
    scripts=[
        [
            step("SADD", "a", 70_000, -1, 2**40, 3),
            step("SADD", "b", 5, 3, -9),
            step("SMEMBERS", "a"),
            step("SUNION", "a", "b"),
            step("OBJECT ENCODING", "a"),
            step("SADD", "a", "x", 0),
            step("SMEMBERS", "a"),
            step("OBJECT ENCODING", "a"),
            step("SADD", "b", *range(-9, 503)),
            step("OBJECT ENCODING", "b"),
            step("SADD", "b", 503),
            step("OBJECT ENCODING", "b"),
        ]
    ],
)
