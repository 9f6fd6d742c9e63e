"""What the suite `growth` measures, as `name | preparation | the timed commands`.

Commands are separated by `;`. One with `#` is sent for each of n numbers, unless that stands in
`[ ]`, which repeat within the command. The numbers are shuffled, but for `@`, which counts up.
`{n}` is n, `{more}` one more, `{half}` half of it, and `~` a space within a word.
"""

HASH = "HSET a [f# v#]"
LIST = "RPUSH a [e#]"
SETS = "SADD a [e#]; SADD b [e#5]"
SCORES = "ZADD a [# e#]; ZADD b [# e#5]"
STREAM = "XADD a @-1 f v"
PENDING = f"{STREAM}; XGROUP CREATE a g 0; XREADGROUP GROUP g first STREAMS a >"
KEYS = "MSET [k# v]"

JOBS = f"""
    MSET of many keys       |           | {KEYS}
    MGET of many keys       | {KEYS}    | MGET [k#]
    DEL of many keys        | {KEYS}    | DEL [k#]
    KEYS                    | {KEYS}    | KEYS k*5
    EXPIRE of each key      | {KEYS}    | EXPIRE k# 9999#
    APPEND                  |           | APPEND a e#
    SETBIT, ever further    |           | SETBIT a @00 1
    BITFIELD of many fields |           | BITFIELD a [INCRBY u8 #0 1]
    MULTI                   |           | MULTI; SET k# v; EXEC
    WATCH of many keys      | {KEYS}    | WATCH [k#]; UNWATCH
    WATCH of each key       | {KEYS}    | WATCH k#; UNWATCH
    BLPOP of many keys      |           | BLPOP [k#] 0.001
    SUBSCRIBE to each       |           | SUBSCRIBE c#; UNSUBSCRIBE
    Tracked reads | {KEYS}; HELLO 3; CLIENT TRACKING ON | GET k#; DEL [k#]
    SCRIPT LOAD of each     |           | SCRIPT LOAD return(#)
    A script's loop         |           | EVAL for~i=1,{{n}}~do~redis.call("SET",i,i)~end 0
    HSET of many fields     |           | {HASH}
    HGETALL                 | {HASH}    | HGETALL a
    HDEL of each field      | {HASH}    | HDEL a f#
    HEXPIRE of each field   | {HASH}    | HEXPIRE a 9999# FIELDS 1 f#
    HRANDFIELD of half      | {HASH}    | HRANDFIELD a {{half}}
    COPY of a hash          | {HASH}    | COPY a b
    DUMP of a hash          | {HASH}    | DUMP a
    LPUSH of many           |           | LPUSH a [e#]
    LPOP of half            | {LIST}    | LPOP a {{half}}
    LRANGE of all           | {LIST}    | LRANGE a 0 -1
    LREM of every other     | RPUSH a [e# odd] | LREM a 0 odd
    LPOS of every other     | RPUSH a [e# odd] | LPOS a odd COUNT 0
    LSET of each            | {LIST}    | LSET a -# a-somewhat-longer-element
    SORT                    | RPUSH a [#] | SORT a STORE b
    SORT BY other keys      | {KEYS}; RPUSH a [#] | SORT a BY k* ALPHA GET k*
    SADD of many numbers    |           | SADD a [#]
    SPOP of half            | {SETS}    | SPOP a {{half}}
    SMOVE of each           | {SETS}    | SMOVE a b e#
    SUNIONSTORE             | {SETS}    | SUNIONSTORE c a b
    SINTERSTORE             | {SETS}    | SINTERSTORE c a b
    SDIFFSTORE              | {SETS}    | SDIFFSTORE c a b
    SUNION of many sets     | SADD s# e# | SUNION [s#]
    SDIFF of many sets      | {SETS}; SADD s# e# | SDIFF a [s#]
    ZADD of equal scores    |           | ZADD a [0 e#]
    ZADD of rising scores   |           | ZADD a @ e@
    ZPOPMIN of half         | {SCORES}  | ZPOPMIN a {{half}}
    ZREMRANGEBYRANK of half | {SCORES}  | ZREMRANGEBYRANK a 9 {{half}}
    ZRANGESTORE             | {SCORES}  | ZRANGESTORE c a 0 -1
    ZRANGE with each offset | {SCORES}  | ZRANGE a -inf +inf BYSCORE LIMIT # 1
    ZRANDMEMBER of half     | {SCORES}  | ZRANDMEMBER a {{half}}
    ZUNIONSTORE             | {SCORES}  | ZUNIONSTORE c 2 a b
    ZINTERSTORE             | {SCORES}  | ZINTERSTORE c 2 a b
    ZDIFFSTORE              | {SCORES}  | ZDIFFSTORE c 2 a b
    ZUNION of many sets     | ZADD z# 1 e# | ZUNION {{n}} [z#]
    ZDIFF of many sets      | {SCORES}; ZADD z# 1 e# | ZDIFF {{more}} a [z#]
    GEOSEARCH of all | GEOADD a [1.# 2.#7 e#] | GEOSEARCH a FROMLONLAT 1 2 BYRADIUS 999 km ASC
    PFADD of many           |           | PFADD a [e#]
    XADD of many fields     |           | XADD a * [f# v]
    XRANGE of all           | {STREAM}  | XRANGE a - +
    XDEL of each            | {STREAM}  | XDEL a #-1
    XTRIM of half           | {STREAM}  | XTRIM a MAXLEN {{half}}
    XGROUP CREATE of each   | XADD a * f v | XGROUP CREATE a g# 0
    XREADGROUP by each | {STREAM}; XGROUP CREATE a g 0 | XREADGROUP GROUP g c# COUNT 1 STREAMS a >
    XACK of each            | {PENDING} | XACK a g #-1
    XCLAIM of each          | {PENDING} | XCLAIM a g second 0 #-1 JUSTID
    XAUTOCLAIM of all       | {PENDING} | XAUTOCLAIM a g second 0 0 COUNT {{n}}
    XPENDING of all         | {PENDING} | XPENDING a g - + {{n}}
"""
