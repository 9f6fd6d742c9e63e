"""Strings as bits."""

from harness.grammar import Family, Rule, between, maybe, mostly, one_of, options, several
from harness.terms import I64_MAX, integer, key, not_an_integer

BITS_IN_LONGEST_STRING = 2**32

bit = mostly(between(0, 1), 2, -1, not_an_integer)
bad_offset = one_of(-1, BITS_IN_LONGEST_STRING, I64_MAX, not_an_integer)
offset = mostly(between(0, 80), between(0, 5000), between(0, 100_000), bad_offset)
index = mostly(integer, between(-100, 100), between(-100_000, 100_000))
unit = maybe(one_of("BIT", "BYTE"))
operator = one_of("AND", "OR", "XOR", "NOT", "DIFF", "DIFF1", "ANDOR", "ONE")

field_type = mostly(
    one_of(b"i1", b"u1", b"i5", b"u8", b"i8", b"u13", b"i32", b"u63", b"i63", b"i64"),
    *(b"u7", b"i17", b"u32", one_of(b"u64", b"i65", b"i0", b"I8", b"U8", b"u", b"", b"u08")),
)
field = (field_type, mostly(offset, b"#0", b"#3", b"#100", one_of(b"#", b"#-1", b"#4294967296")))
# Redis's overflow check itself overflows for the very lowest values.
amount = mostly(between(-300, 300), between(-(2**62), 2**62), I64_MAX, not_an_integer)
overflow = ("OVERFLOW", one_of("WRAP", "SAT", "FAIL"))
write = (maybe(overflow), one_of("SET", "INCRBY"), field, amount)

FAMILY = Family(
    rules=[
        Rule(
            "SET", key, one_of(b"\xff" * 3, b"\xff" * 300, b"\x00" * 300, b"\xff" * 5000 + b"\xf0")
        ),
        Rule("SETBIT", key, offset, bit, weight=2),
        Rule("GETBIT", key, mostly(offset, BITS_IN_LONGEST_STRING - 1)),
        Rule("BITCOUNT", key, mostly((index, index, unit), (), (), index), weight=2),
        Rule("BITPOS", key, bit, one_of((), index, (index, index, unit)), weight=3),
        Rule("BITOP", operator, key, one_of(key, several(key)), weight=2),
        Rule("BITFIELD", key, options(("GET", field), write, write), weight=4),
        Rule("BITFIELD_RO", key, options(("GET", field), mostly(overflow, write))),
    ],
)
