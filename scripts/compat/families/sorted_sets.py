"""Sorted sets, packed and big."""

import re

from harness.checks import Compare, Dialogue, Mismatch, Pair, exact, same_shape
from harness.grammar import (
    Draw,
    Family,
    Rule,
    Term,
    between,
    maybe,
    mostly,
    one_of,
    options,
    several,
    step,
)
from harness.terms import I64_MAX, I64_MIN, floating, integer, key, not_an_integer, pattern, word
from harness.wire import Command, Connection, Reply

LONG_NUMBER = re.compile(rb"-?\d\.\d+e[-+]\d+|-?\d+\.\d+|-?\d{20,}")


def meaning(reply: Reply) -> object:
    """Redis prints about one double in a thousand with more digits than it needs."""
    if reply.items:
        return reply.kind, [meaning(item) for item in reply.items]
    text = reply.text or b""
    return (reply.kind, float(text)) if LONG_NUMBER.fullmatch(text) else reply.raw


same_numbers = Compare(lambda expected, actual: meaning(expected) == meaning(actual))


def listing(pair: Pair, name: bytes) -> dict[bytes | None, float]:
    return scores(pair.oracle.call("ZRANGE", name, 0, -1, "WITHSCORES"))


def leaves(reply: Reply) -> list[Reply]:
    return [leaf for item in reply.items for leaf in (item.items or [item])]


def scores(reply: Reply) -> dict[bytes | None, float]:
    flat = leaves(reply)
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return {member.text: float(score.text or b"") for member, score in pairs}


def where_scores_are_equal(key_index: int) -> Dialogue:
    """Ranges of names are defined only there."""

    def check(pair: Pair, request: Command) -> Mismatch | None:
        if len(request) > key_index and len(set(listing(pair, request[key_index]).values())) > 1:
            return None
        return same_numbers.judge(*pair.call(request))

    return check


def random_picks(pair: Pair, request: Command) -> Mismatch | None:
    expected, actual = pair.call(request)
    if not expected.items and (expected.is_error or expected.kind != b"$" or expected.text is None):
        return exact.judge(expected, actual)
    held, with_scores = listing(pair, request[1]), len(request) == 4
    picks = [leaf.text for leaf in leaves(actual)][:: 1 + with_scores] or [actual.text]
    may_repeat = len(request) > 2 and request[2].startswith(b"-")
    is_right = (
        held.keys() >= set(picks)
        and (may_repeat or len(set(picks)) == len(picks))
        and (not with_scores or held.items() >= scores(actual).items())
    )
    return same_shape.judge(expected, actual) if is_right else Mismatch(expected, actual)


def all_pages(pair: Pair, request: Command) -> Mismatch | None:
    """A whole iteration yields the same scores, which Redis spells in two ways here."""

    def iterate(connection: Connection) -> Reply:
        found: dict[bytes | None, float] = {}
        words = list(request)
        while (reply := connection.call(*words)).items:
            cursor, page = reply.items
            found |= scores(page)
            if cursor.text == b"0":
                return Reply(repr(sorted(found.items())).encode())
            words[2] = cursor.text or b""
        return reply

    return exact.judge(iterate(pair.oracle), iterate(pair.subject))


member = mostly(one_of(word, between(0, 9), b"a", b"ab", b"b"), between(0, 400), b"m" * 65)
score = one_of(between(-3, 3), between(-40_000, 40_000), floating)
index = mostly(integer, between(-300, 300))
score_bound = mostly(
    one_of(between(-3, 3), b"-inf", b"+inf", b"(0", b"(1", b"(-2.5", floating),
    *(b"(", b"(inf", b"(-inf", b"((1", b"[1"),
)
name_bound = mostly(
    one_of(b"-", b"-", b"+", b"+", b"[1", b"(1", b"[25", b"(5", b"[a", b"(ab", b"[", b"(x"),
    *(b"", b"a", b"+a", b"-\x00"),
)
limit = ("LIMIT", mostly(between(0, 4), index), index)
end = one_of("MIN", "MAX")
# Too short to wait for, and never zero, which would wait for ever.
timeout = mostly(b"0.001", -1, b"x", b"inf")
picks = mostly(between(-20, 20), between(-400, 400), I64_MAX, I64_MIN, not_an_integer)
scan_options = options(("MATCH", pattern), ("COUNT", mostly(between(1, 50), 0)), "NOVALUES")


def many(score: Term) -> Term:
    return lambda draw: (score, between(0, 400)) * draw.random.randint(60, 300)


def keys_then(*terms: Term) -> Term:
    def draw_keys(draw: Draw) -> Term:
        count = draw.random.randint(1, 3)
        weights = ("WEIGHTS", (mostly(between(-2, 3), floating),) * count)
        aggregate = ("AGGREGATE", one_of("SUM", "MIN", "MAX"))
        rest = terms or options(weights, weights, aggregate, aggregate, "WITHSCORES")
        return (mostly(count, 0, -1, count + 1, not_an_integer), (key,) * count, rest)

    return draw_keys


multi_pop = keys_then(end, mostly(maybe("COUNT", integer), ("COUNT", 1, "COUNT", 1)))
with_scores = mostly(maybe("WITHSCORES"), options("WITHSCORES", limit, "REV"))
by_rank = (key, index, index, mostly(maybe("REV"), limit, ("LIMIT", 1, -1), ("REV", "REV")))
by_score = (key, score_bound, score_bound, "BYSCORE", options("REV", limit))
by_name = (key, name_bound, name_bound, "BYLEX", options("REV", limit))


def scored(name: str, *terms: Term, weight: float = 1) -> Rule:
    return Rule(name, *terms, check=same_numbers, weight=weight)


def named(name: str, *terms: Term, key_index: int = 1) -> Rule:
    return Rule(name, *terms, check=where_scores_are_equal(key_index))


def waiting(name: str, *terms: Term) -> Rule:
    """Rare, because Redis notices a timeout only ten times a second."""
    return Rule(name, *terms, check=same_numbers, weight=0.1)


FAMILY = Family(
    setup=[Rule("ZADD", key, several(between(-3, 3), member))],
    inspect=lambda key: [step("ZRANGE", key, 0, -1, "WITHSCORES", check=same_numbers)],
    rules=[
        scored(
            "ZADD", key, options("NX", "XX", "GT", "LT", "CH"), several(score, member), weight=3
        ),
        scored("ZADD", key, options("NX", "XX", "GT", "LT", "CH"), "INCR", score, member, weight=2),
        Rule("ZADD", key, several(0, member), weight=2),
        Rule("ZADD", key, one_of(many(0), many(between(-3, 3)), many(between(-900, 900)))),
        scored("ZINCRBY", key, mostly(score, "NX"), member),
        Rule("ZREM", key, several(member)),
        Rule("ZCARD", key),
        scored("ZSCORE", key, member),
        scored("ZMSCORE", key, several(member)),
        scored("ZRANK", key, member, maybe("WITHSCORE")),
        scored("ZREVRANK", key, member, maybe("WITHSCORE")),
        Rule("ZCOUNT", key, score_bound, score_bound),
        named("ZLEXCOUNT", key, name_bound, name_bound),
        scored("ZRANGE", one_of(by_rank, by_score), maybe("WITHSCORES"), weight=3),
        named("ZRANGE", by_name, mostly((), "WITHSCORES", "BYSCORE")),
        scored("ZREVRANGE", key, index, index, with_scores),
        scored("ZRANGEBYSCORE", key, score_bound, score_bound, maybe(limit), with_scores),
        scored("ZREVRANGEBYSCORE", key, score_bound, score_bound, maybe(limit), with_scores),
        named("ZRANGEBYLEX", key, name_bound, name_bound, maybe(limit)),
        named("ZREVRANGEBYLEX", key, name_bound, name_bound, maybe(limit)),
        Rule("ZRANGESTORE", key, one_of(by_rank, by_score), mostly((), "WITHSCORES")),
        named("ZRANGESTORE", key, by_name, key_index=2),
        Rule("ZREMRANGEBYRANK", key, index, index, weight=0.5),
        Rule("ZREMRANGEBYSCORE", key, score_bound, score_bound, weight=0.5),
        named("ZREMRANGEBYLEX", key, name_bound, name_bound),
        scored("ZPOPMIN", key, maybe(index)),
        scored("ZPOPMAX", key, maybe(index)),
        scored("ZMPOP", multi_pop),
        waiting("BZPOPMIN", several(key), timeout),
        waiting("BZPOPMAX", several(key), timeout),
        waiting("BZMPOP", timeout, multi_pop),
        *(scored(name, keys_then()) for name in ("ZUNION", "ZINTER", "ZDIFF")),
        *(Rule(name, key, keys_then()) for name in ("ZUNIONSTORE", "ZINTERSTORE", "ZDIFFSTORE")),
        Rule("ZINTERCARD", keys_then(options(("LIMIT", integer)))),
        Rule("ZRANDMEMBER", key, maybe(picks, maybe("WITHSCORES")), check=random_picks),
        Rule("ZSCAN", key, mostly(0, b"x"), scan_options, check=all_pages),
    ],
)
