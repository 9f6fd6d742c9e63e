"""Typical scripts, each called through EVALSHA and as a function."""

from hashlib import sha1

from ..workloads import Data, Mix

KEYS = 100_000

# The lock is taken again each time, so that every release finds it held.
RELEASE = """
if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
return 0
"""
TOKEN_BUCKET = """
local capacity, rate, now = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local state = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens, at = tonumber(state[1]) or capacity, tonumber(state[2]) or now
tokens = math.min(capacity, tokens + math.max(0, now - at) * rate)
local allowed = tokens >= 1
if allowed then tokens = tokens - 1 end
redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', now)
redis.call('PEXPIRE', KEYS[1], 600000)
return {allowed and 1 or 0, tokens}
"""
VISIT = """
local user = cjson.decode(redis.call('GET', KEYS[1]))
user.visits = user.visits + 1
user.page = ARGV[1]
redis.call('SET', KEYS[1], cjson.encode(user))
return user.visits
"""
USER = '{"name":"{key}","visits":0,"page":"","active":true,"score":12.5,"tags":["new","trial"]}'


def mixes(name: str, code: str, fill: str, arguments: str, before: str = "") -> tuple[Mix, ...]:
    data = Data(fill, KEYS, elements=1, numbers=1000)
    library = f"#!lua name=lib\nredis.register_function('f', function(KEYS, ARGV) {code} end)"
    calls = (
        ("EVALSHA", sha1(code.encode()).hexdigest(), ("SCRIPT", "LOAD", code)),
        ("FCALL", "f", ("FUNCTION", "LOAD", library)),
    )
    return tuple(
        Mix(
            f"{name} {command}",
            data,
            (f"{before}{command} {callee} 1 {{key}} {arguments}",),
            target=2,
            setup=setup,
        )
        for command, callee, setup in calls
    )


WORKLOADS = (
    *mixes("lock", RELEASE, "SET {key} {value}", "{value}", "SET {key} {value} PX 600000 ; "),
    *mixes("limiter", TOKEN_BUCKET, "HSET {key} tokens 100 at 0", "100 2 {number}"),
    *mixes("cjson", VISIT, f"SET {{key}} '{USER}'", "{value}"),
)
