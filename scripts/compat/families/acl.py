"""Users, their rules, and what those let them do."""

from itertools import groupby

from harness.checks import Mismatch, Pair, after, exact, fields, help_text
from harness.grammar import Family, Rule, Via, maybe, mostly, one_of, options, several, step
from harness.terms import key, not_an_integer, word
from harness.wire import Command, Reply, command

# Parts one command from the next, so that a user lives and dies within one step.
THEN = b";"
HASH_OF_P = b"148de9c5a7a44d19e56cd9ae1a554bf67847afb0c58f6e12fa29ac7ddfca9940"
# What a user needs to leave again.
FAREWELL = [command("DISCARD"), command("AUTH", "default", "any"), command("ACL", "DELUSER", "u")]


def as_a_user(pair: Pair, request: Command) -> Mismatch | None:
    """Makes a user by the first command, and sends the others as that user."""
    setup, *requests = (
        tuple(words) for is_gap, words in groupby(request, THEN.__eq__) if not is_gap
    )
    if len(setup) > 2:
        setup = (*setup[:3], b"on", b">p", b"+discard", *setup[3:], b"(+discard)")
    # Redis 8.8 leaves a refused password unanswered while earlier replies are still unsent.
    replies = [pair.call(setup), pair.call(command("AUTH", "u", "p"))]
    replies += pair.pipeline([*requests, *FAREWELL])
    return next(filter(None, (exact.judge(*both) for both in replies)), None)


@after
def refusals(log: Reply) -> object:
    portable = (b"count", b"reason", b"context", b"object", b"username")
    return [
        [(name, value.raw if name in portable else value.kind) for name, value in fields(entry)]
        for entry in log.items
    ]


same_length = after(lambda reply: len(reply.raw))
UNSHARED_CATEGORIES = {b"array", b"bloom", b"cuckoo", b"cache", b"lock"}
same_names = after(lambda reply: {item.text for item in reply.items} - UNSHARED_CATEGORIES)

commands = one_of(
    *(b"+@all", b"+@all", b"-@all", b"allcommands", b"+@read", b"+@write", b"-@WRITE", b"-@slow"),
    *(b"+@fast", b"-@dangerous", b"+@transaction", b"+@scripting", b"+@string", b"-@keyspace"),
    *(b"+get", b"-GET", b"+set", b"-mset", b"+client", b"-client|getname", b"+client|getname"),
    *(b"+acl|whoami", b"+echo|x", b"-echo", b"+publish", b"-exec", b"+sort"),
)
# No pattern follows a star: of two mistakes, Levee names one of syntax, and Redis the first.
keys = one_of(b"~a", b"~{a}*", b"%R~b", b"%W~b", b"%R~[a-c]", b"%W~{?}*", b"~?", b"~", b"resetkeys")
channels = one_of(b"&x", b"&h*", b"resetchannels")
grants = (several(commands), options(keys), options(channels), options(one_of(b"~*", b"&*", ())))
selector = one_of((b"(resetkeys", grants, b"+get)"), b"(~* +@read)", b"(%W~?* &* +@all)", b"()")
flags = one_of(b"nopass", b"#" + HASH_OF_P, b">q", b"clearselectors", b"SKIP-SANITIZE-PAYLOAD")
rules = (grants, maybe(selector), options(flags))
mistake = one_of(
    *(b"nosuchrule", b"+nosuch", b"-@nosuch", b"+client|nosuch", b"-echo|x", b"+client|id|x"),
    *(b"+get|", b"%~a", b"%RR~a", b"~a b", b"&a b", b"(on)"),
)

script = one_of(
    b"return redis.pcall('get', KEYS[1])",
    b"return redis.pcall('set', KEYS[1], 1)",
    b"return redis.acl_check_cmd('get', 'b')",
)
queueable = one_of(
    *(("GET", key), ("SET", key, word, maybe(b"GET")), ("STRLEN", key), ("APPEND", key, word)),
    *(("MGET", several(key)), ("MSET", several(key, word)), ("DEL", several(key))),
    *(("EVAL", script, 1, key), ("PUBLISH", word, word), ("ECHO", word), ("ACL", "WHOAMI")),
    *(("CLIENT", "GETNAME"), ("SORT", key, b"BY", b"nosort")),
)
action = one_of(
    *((THEN, queueable),) * 4,
    (THEN, b"MULTI", several(THEN, queueable), THEN, b"EXEC"),
    (THEN, b"ACL", b"GETUSER", b"u"),
    (THEN, b"ACL", b"LIST"),
    (THEN, b"ACL", b"DRYRUN", b"u", queueable),
)

FAMILY = Family(
    rules=[
        Rule("ACL SETUSER", b"u", rules, several(action), check=as_a_user, split=True, weight=0.3),
        Rule("ACL SETUSER", b"u", options(commands), mistake, check=as_a_user, weight=0.1),
        Rule("ACL DELUSER", several(one_of(b"nobody", b"default")), weight=0.2),
        Rule("ACL GETUSER", one_of(b"default", b"nobody")),
        Rule("ACL DRYRUN", one_of(b"default", b"nobody"), mostly(queueable, b"nosuch", b"get")),
        Rule("ACL CAT", maybe(one_of(b"geo", b"BITMAP", b"nosuch")), check=same_names, weight=0.4),
        Rule("ACL GENPASS", maybe(mostly(5, 4096, 0, 4097, not_an_integer)), check=same_length),
        Rule("ACL LIST"),
        Rule("ACL USERS"),
        Rule("ACL WHOAMI"),
        Rule("ACL LOAD", via=Via.NODE, weight=0.1),
        Rule("ACL SAVE", via=Via.NODE, weight=0.1),
        Rule("ACL HELP", check=help_text, weight=0.1),
    ],
    scripts=[
        [
            step("ACL LOG", "RESET"),
            *(step("ACL SETUSER", "u", f"{sign}*", f"{sign}a") for sign in "~&"),
            step("ACL SETUSER", "u", "on", "nopass", "+@all", "-ping", "~a"),
            step("AUTH", "u", "any"),
            *(step("GET", "b"), step("PING"), step("GET", "b"), step("PUBLISH", "x", "y")),
            *(step("MULTI"), step("GET", "b"), step("EXEC")),
            step("ACL LOG", check=refusals),
            step("ACL LOG", 1, check=refusals),
            step("ACL LOG", "many"),
            step("ACL DELUSER", "u"),
            step("PING"),
        ]
    ],
)
