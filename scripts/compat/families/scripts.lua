-- One script a line. Each runs through EVAL and as a function, with the keys a and b and three arguments.

-- Values that become replies
return
return nil
return true
return false
return 3.99, 2
return {-3.99, 1e15, 2^53, 2^63, -2^63, 1e300, 1/0, -1/0, 0/0, -0}
return {1, 'a', {2, {}}, true, false, nil, 5}
return {[2] = 1, x = 2}
return {KEYS, ARGV}
return {type, coroutine.create(function() end), cjson.null}
return {ok = 'fine'}
return {ok = 'two\r\nlines'}
return {ok = 'a\0b'}
return {ok = 1}
return {ok = 'x', err = 'y'}
return {err = 'CODE text'}
return {err = 'word'}
return {err = ''}
return {err = '-ERR dash'}
return {err = 'two\r\nlines\r\n'}
return {err = 5}
return {1, {err = 'E inner'}, {ok = 'inner'}, {err = '-X y'}, {err = 'a\nb\n'}}
return {{double = 3.5}, {double = 1/0}, {double = 1e21}, {double = 'x'}, {double = 3}, {double = 0.1}}
return {{big_number = '123456789012345678901234567890'}, {big_number = 1}, {big_number = 'a\r\nb'}}
return {verbatim_string = {format = 'mkd', string = 'text'}}
return {{verbatim_string = {format = 'm', string = ''}}, {verbatim_string = {format = 'long', string = 'x'}}}
return {{verbatim_string = {string = 'x'}}, {verbatim_string = 'x'}}
return {{map = {a = 1}}, {map = {}}, {map = {{1}, {2}}}, {map = 1}}
return {{set = {a = true}}, {set = {}}, {set = {5, 6}}}
redis.setresp(3) return {true, false, nil}
redis.setresp(3) return false
return setmetatable({}, {__index = function() error('never') end})
return _G
return redis

-- Replies that become values
return {redis.call('GET', 'a'), type(redis.call('SET', 'a', 1)), redis.call('GET', 'a'), redis.call('INCR', 'a')}
return redis.call('SET', 'a', 1).ok
return {redis.call('MGET', 'a', 'b'), redis.call('LPOP', 'a', 2), redis.call('BLPOP', 'a', 0)}
return redis.call('INCRBY', 'a', '9007199254740993')
redis.call('HSET', 'a', 'f', 'v') return redis.call('HGETALL', 'a')
redis.setresp(3) redis.call('HSET', 'a', 'f', 'v') return redis.call('HGETALL', 'a')
redis.setresp(3) redis.call('SADD', 'a', 'm') return redis.call('SMEMBERS', 'a')
redis.setresp(3) redis.call('ZADD', 'a', 1.5, 'm', 'inf', 'n') return redis.call('ZRANGE', 'a', 0, -1, 'WITHSCORES')
redis.setresp(3) return {type(redis.call('GET', 'a')), type(redis.call('LPOP', 'a', 2)), #redis.call('MGET', 'a')}
redis.setresp(3) local text = redis.call('INFO', 'cluster').verbatim_string return {text.format, text.string}
redis.call('XADD', 'a', '1-1', 'f', 'v') return {redis.call('XREAD', 'BLOCK', 0, 'STREAMS', 'a', '$'), redis.call('XRANGE', 'a', '-', '+')}
return {redis.call('WAIT', 1, 0), redis.call('BZPOPMIN', 'a', 0), redis.call('BLMOVE', 'a', 'b', 'LEFT', 'LEFT', 0)}
local now = redis.call('TIME') return {#now, type(now[1]), tonumber(now[1]) > 1e9}
return {redis.call('PUBLISH', 'c', 'm'), redis.call('SPUBLISH', 'c', 'm')}
redis.call('SELECT', 1) redis.call('SET', 'a', 1) return redis.call('DBSIZE')

-- Arguments of commands
local t = {} for _, n in ipairs{0, -0, 1, 0.1, 1/3, 1e15, 1e16, 1e17, 123456789012345678, 2^62, 2^63, 1e21, 1e22, 1e100, 1e-5, 1e-7, -1.5, 1/0, -1/0} do t[#t+1] = redis.call('ECHO', n) end return t
return redis.call()
return redis.pcall()
return redis.call('GET', {})
return redis.pcall('GET', true)
return redis.call('GET', nil)
return redis.call('NOSUCH')
return redis.pcall('NOSUCH')
return redis.call('GET')
return redis.call('CONFIG')
return redis.call('OBJECT', 'NOSUCH')
return redis.call('OBJECT', 'ENCODING')
return redis.call('MULTI')
return redis.call('EVAL', 'return 1', 0)
return redis.call('SUBSCRIBE', 'c')
return redis.call('CLIENT', 'LIST')
return redis.call('SCRIPT', 'FLUSH')
return redis.call('SHUTDOWN')
return redis.call('HELLO', 3)

-- Errors
redis.call('SET', 'a', 'x') return redis.call('INCR', 'a')
redis.call('SET', 'a', 'x') return redis.pcall('LPUSH', 'a', 1)
redis.call('SET', 'a', 'x') local ok, e = pcall(redis.call, 'INCR', 'a') return {type(e), e}
redis.call('SET', 'a', 'x') return {xpcall(function() redis.call('INCR', 'a') end, function(e) return {type(e), e.err} end)}
error('plain')
error('plain', 0)
error('plain', 2)
error('a\0b')
error()
error(42)
error(true)
error({})
error({err = 'MY own'})
error({err = 'word'})
error({err = ''})
error({err = '-X y'})
error({err = 7})
error(redis.error_reply('MY own'))
assert(false)
assert(nil, 'why')
local x return x.y
return 1 + {}
return (nil)()
local function f() return 1 + f() end return f()
return {pcall(error)}
return {pcall(error, {1})}
return {pcall(function(...) return ... end, 1, 2)}
return {xpcall(error, error)}
return {xpcall(function() return 1, 2 end, error)}
return {xpcall(function() error('x') end, function() end)}
return {xpcall(function() error('x') end, 1)}
return xpcall(error)
return {coroutine.resume(coroutine.create(function() return redis.call('PING') end))}
return coroutine.wrap(function() error('inside') end)()
return coroutine.yield()
return {coroutine.resume(coroutine.create(function() return pcall(coroutine.yield) end))}
return (
return 1 +* 2
x = = 1

-- The redis table
return {redis.error_reply('A b'), redis.error_reply('word'), redis.error_reply('-A b'), redis.error_reply(''), redis.error_reply('A b\r\n')}
return {redis.error_reply(), redis.error_reply(1), redis.status_reply(), redis.status_reply('a', 'b'), redis.status_reply('a')}
return {redis.sha1hex(''), redis.sha1hex('a\0b'), redis.sha1hex(12), redis.sha1hex({})}
return redis.sha1hex()
return redis.setresp(4)
return redis.setresp()
return redis.setresp('x')
return redis.set_repl(redis.REPL_ALL)
return redis.set_repl(9)
return redis.set_repl()
return redis.log(redis.LOG_DEBUG, 'a', 1)
return redis.log(1)
return redis.log('x', 'y')
return redis.log(9, 'y')
return {redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING, redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL}
return redis.acl_check_cmd('GET', 'a')
return redis.acl_check_cmd('NOSUCH')
return redis.acl_check_cmd('GET')
return redis.acl_check_cmd()
return redis.nosuch

-- The sandbox
x = 1
return x
return _G[1]
return _G[{}]
function f() end
redis = 1
redis.call = 1
string.len = nil
cjson.encode = nil
bit.x = 1
_G = {}
setmetatable(_G, {})
setmetatable(redis, nil)
getmetatable(_G).__index = {}
getmetatable('').__index = nil
getmetatable('').__index.len = nil
rawset(_G, 'x', 1)
rawset(math, 'pi', 3)
table.insert(math, 1)
return {rawget(_G, 'x') == nil, rawget(math, 'pi'), _G._G == _G, _VERSION}
return dofile
return loadfile
return require
return print
return io
return debug
return package
return module
return newproxy
return setfenv
return getfenv
return {type(os.clock()), type(os.exit), type(os.execute), type(os.time), type(os.getenv)}
local all = {} for _, t in ipairs{string, table, math, coroutine, os, bit, struct, cjson} do local names = {} for name in pairs(t) do names[#names+1] = name end table.sort(names) all[#all+1] = table.concat(names, ' ') end return all
return loadstring('return 1 + ...')(2)
return {loadstring('return +')}
return select(2, loadstring('return +'))
return loadstring('x = 1')()
return loadstring('error("x")', '=name')()
return loadstring(string.dump(function() return 1 end)) == nil
local parts = {'return ', '4', '2'} return load(function() return table.remove(parts, 1) end)()
return {type(collectgarbage('count')), collectgarbage(), type(gcinfo())}

-- Lua's own library
return {tostring(1e15), tostring(1e14), tostring(-0), tostring(0.1), tostring(1/3), tostring(1e100), tostring(1e-5), tostring(1/0), tostring(2^53), tostring(nil)}
return {tonumber('12'), tonumber(' 12 '), tonumber('0x10'), tonumber('1e2'), tonumber('z', 36), tostring(tonumber('-0')), tostring(tonumber('x')), tostring(tonumber('9223372036854775807'))}
return tonumber()
return tostring()
return {unpack({1, 2, 3}, 2)}
return {unpack({1, 2, 3}, 3, 1)}
return select('#', unpack({}, 1, 7000))
return unpack({}, 1, 9000)
return unpack({}, -2147483648, 2147483647)
return unpack(1)
return pairs(1)
return next({}, 1)
math.randomseed(7) return {math.random(1000), math.random(-5, 5), tostring(math.random())}
return math.random(0)
return math.random(1, 2, 3)
local t = {3, 1, 2} table.sort(t) table.insert(t, 1, 9) table.insert(t, 8) return {table.remove(t, 2), t, table.concat(t, ',')}
local t = {} for i = 1, 3000 do t[i] = i * 7919 % 3001 end table.sort(t, function(a, b) return a > b end) return {t[1], t[1500], t[3000]}
return table.insert({}, 1, 2, 3)
return table.sort({1, 'a'})
return {('ab'):rep(3), ('a'):rep(0), ('a'):rep(-1), ('%5.2f|%q|%d|%s'):format(1.5, 'a"', 3, 4)}
return {('hello'):find('l'), ('hello'):find('l', -2), ('a.b'):find('.', 1, true), ('abc'):find('', 10)}
return {('key=val'):match('^(%w+)=(%w+)()$')}
return {('abc'):gsub('%w', {a = 1, b = true and 'x'})}
return {('abc'):gsub('%w', function(c) if c ~= 'b' then return c:upper() end end, 2)}
return ('abc'):gsub('%w', {a = {}})
return ('abc'):gsub('%w', true)
local t = {} for k, v in ('a=1, b=2'):gmatch('(%w)=(%w)') do t[#t+1] = k .. v end return t
return ('a'):match(('()'):rep(33))

-- cjson
return {cjson.encode({}), cjson.encode({{}}), cjson.encode({1, nil, 3}), cjson.encode({[1.5] = 1}), cjson.encode(cjson.null), cjson.encode(nil)}
return cjson.encode({a = 1, b = {c = 'x/y\0\127\200"'}, d = false, e = 0.1, f = 1e15, g = 123456789012345})
return cjson.encode({[100] = 1})
return cjson.encode({[true] = 1})
return cjson.encode(type)
return cjson.encode(1/0)
return cjson.encode()
return cjson.encode(1, 2)
local t = {} t[1] = t return cjson.encode(t)
return cjson.decode(('['):rep(1001))
return #cjson.encode(cjson.decode(('['):rep(1000) .. (']'):rep(1000)))
return cjson.decode()
return cjson.decode({})
return {cjson.decode(12), cjson.decode('null') == cjson.null, type(cjson.null)}
local j = cjson.new() j.encode_sparse_array(true) return {j.encode({[100] = 1}), j.encode_sparse_array()}
local j = cjson.new() j.encode_invalid_numbers(true) return j.encode({1/0, -1/0})
local j = cjson.new() j.encode_invalid_numbers('null') return {j.encode(1/0), j.encode_invalid_numbers()}
local j = cjson.new() j.decode_invalid_numbers(false) return j.decode('0x10')
local j = cjson.new() j.encode_number_precision(3) return j.encode({1234, 0.12345, 999})
local j = cjson.new() j.encode_max_depth(1) return j.encode({{}})
local j = cjson.new() j.decode_max_depth(1) return j.decode('[[]]')
local j = cjson.new() j.decode_array_with_array_mt(true) return j.encode(j.decode('{"a":[]}'))
return cjson.new().encode_number_precision(15)
return cjson.new().encode_keep_buffer('maybe')
return cjson.new().encode_keep_buffer(true, true)

-- cmsgpack
return cmsgpack.pack(0, 127, 128, 256, 65536, 2^32, -1, -33, -129, -32769, -2^31 - 1, 2^63, -2^63, 0.5, 0.1, 1/0)
return cmsgpack.pack({}, {1, 2}, {a = 1}, {1, nil, 3}, true, nil, type, ('x'):rep(32), ('x'):rep(256))
local t = {} t[1] = t return cmsgpack.pack(t)
return cmsgpack.pack()
return {cmsgpack.unpack(cmsgpack.pack(1, 'a', {2, {3}}))}
return {cmsgpack.unpack('')}
return {cmsgpack.unpack_one('\1\2\3', 1)}
return {cmsgpack.unpack_limit('\1\2\3', 2, 1)}
return {cmsgpack.unpack_limit('\1\2\3', 0, 1)}
return cmsgpack.unpack_one('\1', 5)
return cmsgpack.unpack_one('\1', -1)
return cmsgpack.unpack('\129\192\1')
return cmsgpack.unpack({})
return {cmsgpack._NAME, cmsgpack._VERSION}

-- struct, in the formats that Redisson uses
return {struct.unpack('Bc0I', struct.pack('Bc0I', 3, 'abc', 7))}
return {struct.unpack('dLc0', struct.pack('dLc0', 12.5, 2, 'ab'))}
return struct.pack('Lc0Lc0h', 1, 'k', 2, 'vv', -1)
return struct.pack('b')
return struct.pack('c3', 'a')
return struct.unpack('b', 'a', 0)
return struct.unpack('b', 'a', 3)
return struct.unpack('c0', 'a')
return struct.size('i99999999999')

-- bit
return {bit.tobit(2^32 + 5), bit.bnot(0), bit.band(7, 6, 3), bit.bor(1, 2), bit.bxor(5, '1'), bit.bswap(0x12345678), bit.tobit(1.5), bit.tobit(-2.5)}
return {bit.lshift(1, 33), bit.rshift(-1, 1), bit.arshift(-8, 1), bit.rol(0x12345678, 12), bit.ror(1, -1)}
return {bit.tohex(255), bit.tohex(255, -4), bit.tohex(-1, 20), bit.tohex(1, 0), bit.tohex(65535, -2147483648)}
return bit.band()
return bit.lshift(1, {})
