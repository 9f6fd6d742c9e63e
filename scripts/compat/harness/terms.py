"""The keys, values, numbers and times that all families share."""

from harness.grammar import Draw, Term, between, mostly, one_of

I64_MAX = 2**63 - 1
I64_MIN = -(2**63)

# Few enough that commands keep meeting each other's keys. A row shares one hash slot.
KEYS_BY_SLOT = (
    (b"a", b"{a}1", b"{a}" + b"k" * 300),
    (b"b", b"{b}\x00\xff\r\n", b"{b}*[x]"),
    (b"c", b"{c}:" + b"k" * 12, b"{c}" + b"k" * 9000),
    (b"",),
)
KEYS = tuple(key for row in KEYS_BY_SLOT for key in row)
DATABASES = (0, 1, 15)


def key(draw: Draw) -> Term:
    return draw.random.choice(draw.keys)


def blob(draw: Draw) -> Term:
    """Random bytes of up to 40 KB, often at a power of two, where size classes change."""
    random = draw.random
    if random.random() < 0.5:
        return random.randbytes(int(40_000 ** random.random()))
    return random.randbytes(2 ** random.randint(3, 15) + random.randint(-2, 1))


not_an_integer = one_of(
    *(b"", b"x", b"1.5", b"1e3", b" 1", b"1 ", b"+1", b"01", b"-0", b"-", b"0x10", b"1\x00"),
    *(I64_MAX + 1, I64_MIN - 1, 2**64),
)
extreme_integer = one_of(
    I64_MAX, I64_MAX - 1, I64_MIN, I64_MIN + 1, 2**31 - 1, 2**31, -(2**31) - 1, 2**32, 2**53 + 1
)
integer = mostly(between(-12, 12), extreme_integer, not_an_integer)


def decimal(draw: Draw) -> Term:
    return b"%.*f" % (draw.random.randint(0, 6), draw.random.uniform(-1000, 1000))


odd_float = one_of(
    *(b"inf", b"-inf", b"+inf", b"Infinity", b"nan", b"-nan", b"-0.0", b".5", b"5.", b".", b"1e"),
    *(b"3.0e3", b"1E-5", b"1e17", b"1e-17", b"1e-30", b"1e308", b"1e400", b"1e5000", b"1e-5000"),
    *(b"0x1p4", b"1,5", b"1_0", b"3.14159265358979323846264338327950288"),
)
floating = mostly(one_of(decimal, b"0.1", b"0.2", between(-5, 5)), odd_float, odd_float, integer)

word = one_of(b"x", b"y", b"hello", b"", b"\x00\xff\r\n", "hé€".encode())
value = one_of(word, word, integer, integer, floating, blob)

pattern = one_of(
    *(b"*", b"*", b"a", b"", b"?", b"??*", b"{a}*", b"*k", b"*k*k", b"[ab]", b"[^a]", b"[a-c]*"),
    *(b"[c-a]", b"[a", b"[", b"[]", b"[^", b"[a-]", b"\\", b"\\a", b"*\\**", b"*[\\]]", b"A"),
    *(b"**", b"*\x00*", b"{?}?", b"{b}*"),
)
database = mostly(one_of(*DATABASES), 16, -1, extreme_integer, not_an_integer)

# A time to live never runs out during a run, and two never come close enough for the outcome of
# GT or LT to depend on the clock. Keys that do expire come from a rule that waits for them.
_refused_or_past = one_of(0, -1, -(10**12), I64_MAX, I64_MIN, not_an_integer)
seconds = mostly(between(10**4, 10**11), _refused_or_past, _refused_or_past, I64_MAX // 1000)
milliseconds = mostly(between(10**7, 10**14), _refused_or_past)

# Instants are few, so that GT and LT meet equal ones, and are known, so that they compare exactly.
_YEAR_2100 = 4_102_444_800
INSTANTS_MS = (
    *(_YEAR_2100 * 1000 + offset for offset in (0, 1, 499, 500, 999, 1000)),
    *(2**48 - 1, 2**48, 2**56, I64_MAX // 1000 * 1000, I64_MAX),
)
_past = one_of(1, 10**9, 0, -1, I64_MIN, not_an_integer)
unix_seconds = mostly(
    one_of(_YEAR_2100, _YEAR_2100 + 1, I64_MAX // 1000), _past, _past, I64_MAX // 1000 + 1
)
unix_milliseconds = mostly(one_of(*INSTANTS_MS), _past)
