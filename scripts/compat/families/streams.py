"""Streams and their consumer groups."""

from collections.abc import Iterator
from random import Random

from harness.checks import after, fields, help_text, same_shape
from harness.grammar import (
    Draw,
    Family,
    Rule,
    Step,
    Term,
    between,
    maybe,
    mostly,
    one_of,
    options,
    several,
    step,
)
from harness.terms import I64_MAX, integer, key, not_an_integer, value, word
from harness.wire import Reply

U64_MAX = 2**64 - 1
HOUR_MS = 3_600_000

# Redis's own internals, and the features that it gained after 8.2.
NOT_COMPARED = (b"radix-tree-", b"idmp-", b"pids-", b"iids-", b"nacked-count")
CLOCK_FIELDS = (b"idle", b"inactive", b"seen-time", b"active-time")


def _info(reply: Reply) -> object:
    """All of an XINFO reply but its times, of which only the presence counts."""
    if not reply.items:
        # Only a delivery time is this large and not a counter that a test set.
        return "a time" if 10**12 < (reply.integer or 0) < 10**13 else reply.raw
    if reply.items[0].text not in (b"length", b"name"):
        return [_info(item) for item in reply.items]
    return reply.kind, [
        (name, item.integer == -1 if name in CLOCK_FIELDS else _info(item))
        for name, item in fields(reply)
        if name and not name.startswith(NOT_COMPARED)
    ]


def _pending(reply: Reply) -> object:
    """Idle times in whole hours, which leaves those that XCLAIM set."""
    return [
        [
            min(item.integer // HOUR_MS, 100)
            if index == 2 and item.integer is not None
            else item.raw
            for index, item in enumerate(row.items)
        ]
        or row.raw
        for row in reply.items
    ]


info, pending = after(_info), after(_pending)


def first_key(draw: Draw) -> Term:
    return draw.keys[0]


def near_id(draw: Draw) -> Term:
    """Ids are few, so that commands meet each other's entries."""
    return b"%d-%d" % (draw.random.choice((1, 1, 1, 2)), draw.random.randint(0, 14))


def rules_with(stream: Term, usual_id: Term, new_id: Term) -> list[Rule]:
    odd_id = one_of(
        *(0, 1, 2, b"0-0", b"0-1", b"01-02", b"+1-+1", b" 1- 2", b"-", b"+", b"$", b">", b"1-*"),
        *(b"", b"x", b"1-", b"-1", b"1-2-3", b"1--1", b"1 ", b"(", b"(-", b"0" * 127, b"0" * 128),
        *(U64_MAX + 1, b"1-%d" % U64_MAX, b"1-%d" % (U64_MAX + 1)),
    )
    highest = b"%d-%d" % (U64_MAX, U64_MAX)
    an_id = mostly(usual_id, usual_id, usual_id, odd_id)

    def exclusive(draw: Draw) -> Term:
        return b"(%d-%d" % (draw.random.randint(0, 2), draw.random.randint(0, 9))

    bound = mostly(usual_id, odd_id, exclusive, b"(1", b"(0-0", b"(" + highest, highest)
    start, end = one_of(b"-", bound), one_of(b"+", bound)
    group = mostly(b"g", b"h", b"h", b"", b"streams")
    # Behind other options, a Redis cluster takes a group of that name for the keyword.
    late_member = ("GROUP", mostly(b"g", b"h", b""), b"bob")
    consumer = one_of(b"alice", b"bob", b"bob", b"")
    count = mostly(between(1, 6), integer)
    entry = mostly((b"f", word), several(word, value), several(word, word), b"f")
    references = one_of("KEEPREF", "DELREF", "ACKED")
    length = mostly(between(3, 30), integer)
    goal = one_of(
        ("MAXLEN", one_of((), b"=", b"~"), length),
        ("MINID", one_of((), b"=", b"~"), an_id),
        ("MAXLEN", b"~", length, "LIMIT", count),
    )
    trim = mostly((goal, maybe(references)), options(goal, references, ("LIMIT", count)))
    id_list = mostly(
        one_of(("IDS", 1, an_id), ("IDS", 3, usual_id, usual_id, an_id)),
        ("IDS", one_of(0, 2, -1, I64_MAX, not_an_integer), several(an_id)),
    )
    delete_options = mostly((maybe(references), id_list), options(references, id_list))
    entries_read = ("ENTRIESREAD", mostly(between(-1, 12), integer))
    # Nothing here has been idle for that long, unless XCLAIM said so.
    min_idle = mostly(0, 0, -1, HOUR_MS, I64_MAX, not_an_integer)
    claim_options = options(
        "FORCE",
        "FORCE",
        "JUSTID",
        ("IDLE", mostly(2 * HOUR_MS, 0, -5, I64_MAX, not_an_integer)),
        ("TIME", mostly(1000, -1, I64_MAX, not_an_integer)),
        ("RETRYCOUNT", mostly(between(-1, 5), not_an_integer)),
        ("LASTID", an_id),
    )
    read_options = options(("COUNT", count))
    block = ("BLOCK", mostly(1, -1, not_an_integer))
    position = mostly(an_id, b"$", b"+", highest)
    unread = mostly(b">", an_id, 0, 0, b"+", highest)
    member = ("GROUP", group, consumer)
    return [
        Rule("XADD", stream, new_id, entry, weight=9),
        Rule("XADD", stream, maybe("NOMKSTREAM"), trim, mostly(new_id, an_id), entry, weight=2),
        Rule("XLEN", stream, weight=0.3),
        Rule("XRANGE", stream, start, end, options(("COUNT", count))),
        Rule("XREVRANGE", stream, end, start, options(("COUNT", count))),
        Rule("XDEL", stream, several(an_id), weight=0.5),
        Rule("XDELEX", stream, delete_options, weight=0.5),
        Rule("XACKDEL", stream, group, delete_options),
        Rule("XTRIM", stream, trim),
        Rule(
            "XSETID",
            *(stream, an_id, options(("ENTRIESADDED", length), ("MAXDELETEDID", an_id))),
            weight=0.5,
        ),
        Rule("XREAD", read_options, "STREAMS", stream, position),
        Rule("XREAD", mostly((), "NOACK", member), "STREAMS", stream, key, position, position),
        Rule("XREADGROUP", member, read_options, maybe("NOACK"), "STREAMS", stream, unread),
        Rule("XREADGROUP", member, "COUNT", count, "STREAMS", stream, unread, weight=2),
        Rule("XREADGROUP", mostly(member, "NOACK"), "STREAMS", stream, stream, unread, unread),
        Rule("XREAD", block, "STREAMS", stream, position, weight=0.3),
        Rule("XREADGROUP", block, late_member, "STREAMS", stream, unread, weight=0.3),
        Rule("XACK", stream, group, several(an_id)),
        Rule("XPENDING", stream, group, weight=0.5),
        Rule(
            "XPENDING",
            *(stream, group, maybe("IDLE", min_idle), start, end, count, maybe(consumer)),
            check=pending,
        ),
        Rule("XCLAIM", stream, group, consumer, min_idle, several(an_id), claim_options, weight=2),
        Rule(
            "XAUTOCLAIM",
            *(stream, group, consumer, min_idle, start),
            options("JUSTID", ("COUNT", mostly(between(1, 4), 0, I64_MAX, not_an_integer))),
        ),
        Rule(
            "XGROUP CREATE",
            *(stream, group, one_of(0, position), options("MKSTREAM", entries_read)),
            weight=2,
        ),
        Rule("XGROUP SETID", stream, group, position, options(entries_read), weight=0.7),
        Rule("XGROUP DESTROY", stream, group, weight=0.1),
        Rule("XGROUP CREATECONSUMER", stream, group, consumer, weight=0.3),
        Rule("XGROUP DELCONSUMER", stream, group, consumer, weight=0.3),
        Rule("XGROUP HELP", check=help_text, weight=0.05),
        Rule("XINFO STREAM", stream, maybe("FULL", maybe("COUNT", count)), check=info),
        Rule("XINFO GROUPS", stream, weight=2),
        Rule("XINFO CONSUMERS", stream, group, check=info, weight=0.5),
        Rule("XINFO HELP", check=help_text, weight=0.05),
    ]


def describe(key: bytes) -> list[Step]:
    return [step("XINFO STREAM", key, "FULL", "COUNT", 0, check=info)]


def over_many_blocks(seed: int) -> Iterator[Step]:
    """Every rule again, on one stream whose ids keep rising and whose blocks are tiny."""
    random, newest = Random(seed), 0

    def recent(_: Draw) -> Term:
        return max(0, newest - random.randint(0, 25))

    def later(_: Draw) -> Term:
        nonlocal newest
        newest += 1
        return newest

    rules = rules_with(b"s", recent, later)
    yield step("CONFIG SET", "stream-node-max-entries", 3 + seed)
    for rule in random.choices(rules, [rule.weight for rule in rules], k=1000):
        yield rule.generate(Draw(random, [b"s"]))
    yield from describe(b"s")
    yield step("CONFIG SET", "stream-node-max-entries", 100)


def block_boundaries() -> Iterator[Step]:
    """Blocks end where Redis's do, whatever their entries hold, so `~` trims the same ones."""
    random = Random(1)
    for number in range(1, 1500):
        size = int(2 ** random.uniform(0, 9 if number % 200 else 13))
        content = b"v" * size if number % 3 else random.getrandbits(size % 63 + 1) - 200
        name = random.choice(("f", "f", "f", "other", 7))
        yield step("XADD", "s", f"{number**2 // 3000}-*", name, content, "g", number % 100)
    yield from describe(b"s")
    for length in range(1450, -1, -50):
        yield step("XTRIM", "s", "MAXLEN", "~", length)


FAMILY = Family(
    setup=[Rule("XADD", key, b"1-*", word, word, weight=0.5)],
    inspect=describe,
    rules=[
        *rules_with(mostly(first_key, key), near_id, mostly(b"1-*", *[b"1-*"] * 20, b"2-*")),
        Rule("DEL", first_key, weight=0.3),
    ],
    scripts=[
        *(list(over_many_blocks(seed)) for seed in range(4)),
        list(block_boundaries()),
        [
            step("XADD", "s", "*", "f", "v", check=same_shape),
            step("XADD", "s", f"{U64_MAX - 1}-{U64_MAX}", "f", "v"),
            step("XADD", "s", f"{U64_MAX - 1}-*", "f", "v"),
            step("XADD", "s", "*", "f", "v"),
            step("XADD", "s", f"{U64_MAX}-{U64_MAX}", "f", "v"),
            step("XADD", "s", "*", "f", "v"),
            step("XREAD", "STREAMS", "s", "+"),
            step("XREVRANGE", "s", "+", "-", "COUNT", 3),
            step("XTRIM", "s", "MAXLEN", 0, "ACKED"),
        ],
    ],
)
