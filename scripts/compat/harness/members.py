"""Terms and checks for collections of named members."""

from collections.abc import Callable

from harness.checks import Compare, Dialogue, Mismatch, Pair
from harness.grammar import Draw, between, mostly, one_of, options
from harness.terms import I64_MAX, I64_MIN, not_an_integer, pattern, value, word
from harness.wire import Command, Reply

# Few enough that commands meet each other's, with the longest that is packed and one beyond.
member = mostly(
    one_of(word, between(-3, 6), b"a", b"{a}1", b"m" * 64), value, b"n" * 65, b"o" * 127
)
# Never very negative, which would have Redis reply for ever.
pick_count = mostly(between(-6, 6), between(-300, 300), I64_MAX, I64_MIN, not_an_integer)
scan_start = mostly(0, 0, b"x", b"1.5", 2**64)
scan_options = options(
    ("MATCH", pattern),
    ("COUNT", mostly(between(20, 200), 0, -1, I64_MAX, not_an_integer)),
    mostly(("MATCH", b"*1*"), "COUNT", ("TYPE", "HASH")),
)


def many(*forms: bytes) -> Callable[[Draw], list[bytes]]:
    """Distinct members of one form, in numbers on either side of the limits for packing."""

    def choose(draw: Draw) -> list[bytes]:
        form, count = draw.random.choice(forms), draw.random.choice((20, 125, 140, 510, 900))
        return [form % number for number in draw.random.sample(range(-100, 1000), count)]

    return choose


def random_picks(listing: bytes, listing_with_values: bytes | None = None) -> Dialogue:
    """As many picks as the oracle makes, all from its listing, distinct for a positive count."""

    def check(pair: Pair, request: Command) -> Mismatch | None:
        with_values = listing_with_values if len(request) > 3 else None

        def entries(reply: Reply) -> list[tuple[bytes, ...]]:
            flat = [leaf.raw for item in reply.items for leaf in item.items or [item]]
            if reply.kind == b"$":
                return [(reply.raw,)]
            return list(zip(flat[::2], flat[1::2], strict=True) if with_values else zip(flat))

        def agree(expected: Reply, actual: Reply) -> bool:
            picks = entries(actual)
            may_repeat = len(request) > 2 and request[2].startswith(b"-")
            return (
                (expected.kind, len(expected.items)) == (actual.kind, len(actual.items))
                and len(picks) == len(entries(expected))
                and set(picks) <= held
                and (may_repeat or len(set(picks)) == len(picks))
            )

        held = set(entries(pair.oracle.call(with_values or listing, *request[1:2])))
        return Compare(agree).judge(*pair.call(request))

    return check
