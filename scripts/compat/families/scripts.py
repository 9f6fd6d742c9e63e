"""Lua scripts and functions.

The caches outlast FLUSHALL, so only the fixed conversations, which empty them first, rely on them.
"""

from hashlib import sha1
from pathlib import Path

from harness.checks import help_text, unordered
from harness.grammar import Draw, Family, Rule, Step, Term, Via, between, mostly, one_of, step
from harness.terms import floating, integer, key, word

SNIPPETS = [
    line
    for line in Path(__file__).with_suffix(".lua").read_text().splitlines()
    if line and not line.startswith("--")
]


def joined(*pieces: bytes, most: int = 8) -> Term:
    return lambda draw: b"".join(draw.random.choices(pieces, k=draw.random.randint(0, most)))


def json_value(draw: Draw, depth: int = 0) -> bytes:
    scalars = (
        rb'1 -0 0.1 1e400 1E+2 0x1f 01 - +1 inf nan true null "" "a/" "\n\u00e9" "\ud83d\ude00"'
    )
    if depth == 3 or draw.random.random() < 0.4:
        return draw.random.choice(scalars.split())
    items = [json_value(draw, depth + 1) for _ in range(draw.random.choice((0, 1, 2, 3, 3, 18)))]
    if draw.random.random() < 0.5:
        return b"[%s]" % b", ".join(items)
    return b"{%s}" % b",".join(b'"k%d":%s' % (draw.random.randint(0, 20), item) for item in items)


json_debris = joined(*rb'[ ] { } : , " "a" \ \u \ud800 12 . e - tru null x'.split(), b" ", b"\0")
packed = joined(
    *(bytes([byte]) for byte in bytes.fromhex("0001027fff8182909192a1c0c1c2c4cacbcccdcfd0d3d9dc")),
    most=12,
)
layout = joined(
    *b"b B h H l L T i I i3 I7 i8 f d x c c2 c0 s < > ! !2 !3 ? =".split(), b" ", most=4
)
subject = joined(*b"a a b ab ( ) 1 . ] - ^ %".split(), b" ", b"\0", b"\xe9")
lua_pattern = joined(
    *b"a b . %a %d %S %z %. [ab] [^a] [a-c] []] [%w-]".split(),
    *b"* + - ? ( ) () ^ $ %1 %b() %f[%w] % [".split(),
    most=6,
)
template = joined(b"x", b"%0", b"%1", b"%2", b"%%", b"%.", most=3)

# Tables and numbers are shown through cmsgpack, which loses nothing that a reply would.
LIBRARY_CALLS: tuple[tuple[Term, ...], ...] = (
    (b"return cjson.encode(cjson.decode(ARGV[1]))", 0, json_value),
    (b"return cmsgpack.pack(cjson.decode(ARGV[1]))", 0, one_of(json_value, json_debris)),
    (b"return cmsgpack.pack(1, cmsgpack.unpack(ARGV[1]))", 0, packed),
    (b"return struct.pack(ARGV[1], ARGV[2], ARGV[3], 3, 4)", 0, layout, between(-300, 300), word),
    (b"return cmsgpack.pack(struct.unpack(unpack(ARGV)))", 0, layout, packed, between(1, 3)),
    (b"return struct.size(ARGV[1])", 0, layout),
    (b"return {string.find(unpack(ARGV))}", 0, subject, lua_pattern, between(-4, 6)),
    (b"return {string.match(unpack(ARGV))}", 0, subject, lua_pattern),
    (b"return {string.gsub(unpack(ARGV))}", 0, subject, lua_pattern, template),
    (b"local t = {} for a in string.gmatch(unpack(ARGV)) do t[#t+1] = a end return t",
     0, subject, lua_pattern),
    (b"local n = tonumber(ARGV[1]) return {tostring(n), n and bit.tobit(n), n}", 0, floating),
)  # fmt: skip

shebang = mostly(
    b"",
    *(b"#!lua\n", b"#!lua flags=no-writes\n", b"#!lua flags=allow-oom,allow-stale\n"),
    *(b"#!lua flags=no-cluster\n", b"#!lua flags=allow-cross-slot-keys\n"),
)
relayed = one_of(
    ("SET", key, word),
    ("GET", key),
    ("INCRBY", key, integer),
    ("RPUSH", key, word),
    ("LRANGE", key, 0, -1),
    ("ZINCRBY", key, b"0.5", word),
    ("ZSCORE", key, word),
    ("MSET", key, word, key, word),
    ("DEL", key),
    ("PUBLISH", word, word),
)


def relay(draw: Draw) -> Term:
    """A script that calls the command in its arguments."""
    start = shebang
    while callable(start):
        start = start(draw)
    assert isinstance(start, bytes)
    resp, call = draw.random.choice((2, 3)), draw.random.choice((b"call", b"pcall"))
    return start + b"redis.setresp(%d) return redis.%s(unpack(ARGV))" % (resp, call)


def library(code: str, name: str = "lib") -> str:
    return f"#!lua name={name}\n{code}"


def load(code: str, *options: str, name: str = "lib") -> Step:
    return step("FUNCTION LOAD", *options, library(code, name))


def both_ways(snippet: str) -> list[Step]:
    inputs = (2, "a", "b", "x", "", 3)
    return [
        step("EVAL", snippet, *inputs),
        step("FLUSHALL"),
        load(f"redis.register_function('f', function(KEYS, ARGV) {snippet}\nend)", "REPLACE"),
        step("FCALL", "f", *inputs),
        step("DBSIZE"),
    ]


SET = "return redis.call('SET', 'a', 1)"
DIGEST = sha1(SET.encode()).hexdigest()
SHEBANGS = (
    *("#!lua", "#!\n", "#!LUA\n", "#!js\n", "#! lua\n", "#!lua 'x\n", "#!lua name=x\n", " #!lua\n"),
    *("#!lua flags=\n", "#!lua flags=x\n", "#!lua flags=no-writes,\n", "#!lua FLAGS=no-writes\n"),
    *("#!lua flags=no-writes flags=allow-oom\n", "#!lua\r\n\nerror('third line')", "\x1bLua"),
)
HEADERS = (
    *("", "#!lua", "#!lua\n", "#!\n", "#!LUA NAME=a\n", "#!js name=a\n", "#!lua name=\n"),
    *("#!lua name=a-b\n", "#!lua name=a name=b\n", "#!lua name=a x=y\n", "#!lua name='a\n"),
    *('#!lua name="a"\n', "#!js name=a-b\n"),
)
REGISTRATIONS = (
    *("()", "('f')", "('f', 1)", "({}, f)", "(1, f)", "('f', f, f)", "('a-b', f)", "('', f)"),
    *("('f', f) redis.register_function('f', f)", "{}", "{f}", "{function_name='f'}"),
    *("{callback=f}", "{function_name=f}", "{callback=1}", "{description=f}", "{x=1}", "{flags=1}"),
    *("{flags={'x'}}", "{flags={1}}", "{FUNCTION_NAME='f', Callback=f, flags={'NO-WRITES'}}"),
    "{function_name='f', callback=f, description='d', flags={'allow-stale', 'no-writes'}}",
)
TOP_LEVELS = (
    *("", "return +", "error('x')", "redis.call('PING')", "x = 1", "redis.x = 1", "local x = KEYS"),
    *(
        "local x = math",
        "local x = tostring",
        "local x = cjson",
        "local x = string",
        "local x = _G",
    ),
    *("redis.log(redis.LOG_DEBUG, redis.REDIS_VERSION_NUM)", "redis.setresp(3)", "(nil)()"),
    *("local x = ('a'):upper()", "while true do end"),
)
F, G = (f"redis.register_function('{name}', function() return '{name}' end)" for name in "fg")
READER = """redis.register_function{function_name='r', flags={'no-writes'},
    callback=function(_, arguments) return redis.call(unpack(arguments)) end}"""
COUNTER = "local n = 0 redis.register_function('n', function() n = n + 1 return n end)"

CONVERSATIONS = [
    *map(both_ways, SNIPPETS),
    *([step("EVAL", line + " return 1", 0), step("SCRIPT LOAD", line)] for line in SHEBANGS),
    *([step("FUNCTION LOAD", header + F)] for header in HEADERS),
    *([load(code)] for code in TOP_LEVELS),
    *(
        [load(f"local function f() end redis.register_function{arguments}"), step("FUNCTION LIST")]
        for arguments in REGISTRATIONS
    ),
    [
        step("EVALSHA", DIGEST, 0),
        step("EVALSHA", "short", "x"),
        step("SCRIPT LOAD", SET),
        step("SCRIPT EXISTS", DIGEST, DIGEST.upper(), "x"),
        step("EVALSHA", DIGEST.upper(), 0),
        step("EVALSHA_RO", DIGEST, 0),
        *(step("EVALSHA", DIGEST, count) for count in (-1, 1, "x")),
        *(step("SCRIPT FLUSH", *words) for words in (["x"], ["SYNC", "x"], ["ASYNC"])),
        step("SCRIPT EXISTS", DIGEST),
        step("SCRIPT KILL"),
        step("SCRIPT HELP", check=help_text),
        step("EVAL", "return {redis.replicate_commands(), redis.breakpoint(), redis.debug()}", 0),
    ],
    [
        load(F),
        load(G),
        load(F, name="other"),
        load(G, "NOSUCH"),
        load("error('kept')", "REPLACE"),
        step("FCALL", "F", 0),
        step("FCALL_RO", "f", 0),
        *(step("FCALL", "f", count) for count in (-1, 1, "x")),
        load(G, "REPLACE"),
        step("FCALL", "f", 0),
        load(READER, name="reader"),
        step("FCALL_RO", "r", 0, "GET", "a"),
        step("FCALL", "r", 0, "DEL", "a"),
        step("FCALL", "r", 0, "PFCOUNT", "a"),
        step("FUNCTION LIST", check=unordered),
        step("FUNCTION LIST", "LIBRARYNAME", "R*", "WITHCODE"),
        *(step("FUNCTION LIST", *words) for words in (["x"], ["LIBRARYNAME"], ["WITHCODE"] * 2)),
        step("FUNCTION STATS"),
        *(step("FUNCTION DELETE", name) for name in ("LIB", "lib", "lib")),
        *(step("FUNCTION FLUSH", *words) for words in (["x"], ["SYNC", "x"], ["ASYNC"])),
        step("FUNCTION KILL"),
        step("FUNCTION HELP", check=help_text),
    ],
    [load(COUNTER), step("FCALL", "n", 0), step("FLUSHALL"), step("FCALL", "n", 0)],
    [
        load("local r = redis.register_function r('f', function() r('g', r) end)"),
        step("FCALL", "f", 0),
    ],
    [step("MULTI"), step("EVAL", SET, 0), step("EVAL", "error()", 0), step("EXEC")],
]

FAMILY = Family(
    rules=[
        *(Rule("EVAL", *terms, weight=0.3, via=Via.NODE) for terms in LIBRARY_CALLS),
        Rule("EVAL", relay, one_of(0, (1, key), (2, key, key)), relayed, via=Via.ONE_SHARD),
        Rule("EVAL_RO", relay, one_of(0, (1, key)), relayed, weight=0.3, via=Via.ONE_SHARD),
    ],
    scripts=[
        [step("SCRIPT FLUSH"), step("FUNCTION FLUSH"), *steps, step("FUNCTION FLUSH")]
        for steps in CONVERSATIONS
    ],
)
