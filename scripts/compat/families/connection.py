"""The handshake, and what a connection knows of itself."""

from harness.checks import after, fields, help_text, same_shape, unpipelined
from harness.grammar import Family, Rule, Via, maybe, mostly, one_of, options, step
from harness.terms import not_an_integer, value, word
from harness.wire import Reply

OWN_TO_EACH_SERVER = (b"version", b"id", b"modules")
PORTABLE_CLIENT_FIELDS = {
    *(b"name", b"db", b"flags", b"multi", b"sub", b"psub", b"ssub", b"cmd", b"user", b"resp"),
    *(b"lib-name", b"lib-ver"),
}


@after
def greeting(reply: Reply) -> object:
    return [
        (name, value.kind if name in OWN_TO_EACH_SERVER else value.raw)
        for name, value in fields(reply)
    ]


def client_fields(reply: Reply) -> dict[bytes, bytes]:
    """Leaves out addresses, ages and buffer sizes."""
    pairs = (field.partition(b"=") for field in (reply.text or b"").split(b" "))
    return {name: value.strip() for name, _, value in pairs if name in PORTABLE_CLIENT_FIELDS}


@after
def routed_client_fields(reply: Reply) -> object:
    """Only the nodes know that a watched key has changed, so a router never shows the flag `d`."""
    found = client_fields(reply)
    return found | {b"flags": found.get(b"flags", b"").replace(b"d", b"") or b"N"}


name = one_of(b"worker-1", b"x", b"", b"two words", b"line\n", b"\xff", b"n" * 300)
user = one_of(b"default", b"nobody")
version = mostly(one_of(2, 3), 1, 4, -1, not_an_integer)
switch = one_of("ON", "OFF")
absent_client = mostly(2**40, 0, -1, not_an_integer)
# No filter here matches anyone, so no order or number of them closes a connection.
nobody = one_of(
    ("ID", absent_client),
    ("ADDR", b"127.0.0.1:1"),
    ("LADDR", b"127.0.0.1:1"),
    ("TYPE", one_of("MASTER", "REPLICA", "SLAVE")),
    ("USER", b"nobody"),
    ("MAXAGE", mostly(10**9, 0, not_an_integer)),
)

FAMILY = Family(
    rules=[
        Rule("PING", maybe(value)),
        Rule("ECHO", value),
        # Redis 8.8 leaves a refused password unanswered while earlier replies are still unsent.
        Rule(
            "HELLO",
            maybe(version, options(("AUTH", user, word), ("SETNAME", name))),
            check=unpipelined(greeting),
        ),
        Rule("AUTH", maybe(user), word, check=unpipelined(), weight=0.5),
        Rule("RESET", weight=0.2, via=Via.NODE | Via.MEMBER | Via.ROUTER),
        Rule("CLIENT ID", check=same_shape, weight=0.3),
        Rule("CLIENT SETNAME", name, weight=0.5),
        Rule("CLIENT GETNAME"),
        Rule("CLIENT SETINFO", one_of("LIB-NAME", "LIB-VER"), name, weight=0.5),
        Rule("CLIENT INFO", check=after(client_fields), via=Via.NODE | Via.MEMBER),
        Rule("CLIENT INFO", check=routed_client_fields, via=Via.ROUTER | Via.DATABASE),
        Rule(
            "CLIENT LIST",
            one_of(("TYPE", "REPLICA"), ("ID", absent_client)),
            check=same_shape,
            weight=0.2,
        ),
        Rule("CLIENT KILL", nobody, options(nobody, ("SKIPME", one_of("YES", "NO")))),
        Rule("CLIENT UNBLOCK", absent_client, maybe(one_of("TIMEOUT", "ERROR"))),
        Rule(
            "CLIENT PAUSE",
            mostly(0, -1, not_an_integer),
            maybe(one_of("WRITE", "ALL")),
            weight=0.1,
        ),
        Rule("CLIENT UNPAUSE", weight=0.1),
        Rule("CLIENT REPLY", "ON", weight=0.1),
        Rule("CLIENT NO-EVICT", switch, weight=0.2),
        Rule("CLIENT NO-TOUCH", switch, weight=0.2),
        Rule("CLIENT HELP", check=help_text, weight=0.1),
        Rule("CLIENT NOSUCHTHING", maybe(word), weight=0.2),
        Rule("NOSUCHCOMMAND", options(value), weight=0.5),
    ],
    scripts=[[step("QUIT"), step("PING")], [step("QUIT", "now"), step("PING")]],
)
