"""Lists, packed and in chunks."""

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
from harness.terms import integer, key, not_an_integer, value, word

# Few enough that searches find them, and of sizes that fill a packed list and then a chunk.
element = mostly(one_of(word, word, between(0, 3), b"m" * 255, b"n" * 3000, b"o" * 9000), value)
index = mostly(integer, between(-700, 700))
# Redis's LSET drops the high half of an index on a small list.
narrow_index = mostly(between(-12, 12), between(-700, 700), 2**31 - 1, not_an_integer)
end = one_of("LEFT", "RIGHT")
# Too short to wait for, and never zero, which would wait for ever.
timeout = mostly(b"0.001", b"1e-3", b"0x1p-10", -1, b"x", b"", b"nan", b"inf", b"-inf", b"1e17")


def many(draw: Draw) -> Term:
    return (one_of(word, between(0, 3), b"p" * 60),) * draw.random.randint(100, 600)


def counted_keys(draw: Draw) -> Term:
    count = draw.random.randint(1, 3)
    return (mostly(count, 0, -1, count + 1, not_an_integer), (key,) * count)


multi_pop = (counted_keys, end, mostly(maybe("COUNT", integer), ("COUNT", 1, "COUNT", 1)))


def waiting(name: str, *terms: Term) -> Rule:
    """Rare, because Redis notices a timeout only ten times a second."""
    return Rule(name, *terms, weight=0.1)


FAMILY = Family(
    setup=[Rule("RPUSH", key, several(element))],
    inspect=lambda key: [step("LRANGE", key, 0, -1)],
    rules=[
        Rule("LPUSH", key, several(element), weight=3),
        Rule("RPUSH", key, many),
        Rule("LPUSHX", key, several(element)),
        Rule("RPUSHX", key, several(element)),
        Rule("LPOP", key, maybe(index)),
        Rule("RPOP", key, maybe(index)),
        Rule("LLEN", key),
        Rule("LINDEX", key, index),
        Rule("LRANGE", key, index, index, weight=2),
        Rule("LSET", key, narrow_index, element, weight=2),
        Rule("LINSERT", key, one_of("BEFORE", "AFTER"), element, element, weight=2),
        Rule("LREM", key, integer, element, weight=2),
        Rule("LTRIM", key, index, index, weight=0.5),
        Rule("LPOS", key, element, options((one_of("RANK", "COUNT", "MAXLEN"), index)), weight=2),
        Rule("LMOVE", key, key, end, end),
        Rule("RPOPLPUSH", key, key),
        Rule("LMPOP", multi_pop),
        waiting("BLPOP", several(key), timeout),
        waiting("BRPOP", several(key), timeout),
        waiting("BLMOVE", key, key, end, end, timeout),
        waiting("BRPOPLPUSH", key, key, timeout),
        waiting("BLMPOP", timeout, multi_pop),
    ],
)
