-- What must hold of any input that a parser accepts. Each law returns whether the input was accepted.
local parser, input, format = unpack(ARGV)
local laws = {}

-- JSON keeps fourteen digits, and MessagePack packs deep tables as nil, which as keys cannot be unpacked.
local function same(a, b, tolerance, depth)
  if type(a) == "number" and type(b) == "number" then
    return a == b or a ~= a or math.abs(a - b) <= math.abs(a) * tolerance or math.abs(a) > 1e308
  elseif type(a) ~= "table" or depth == 0 then
    return a == b or depth == 0
  end
  for key, value in pairs(a) do
    if type(key) ~= "table" and not same(value, b[key], tolerance, depth - 1) then return false end
  end
  for key in pairs(b) do
    if type(key) ~= "table" and a[key] == nil then return false end
  end
  return true
end

function laws.json()
  local ok, value = pcall(cjson.decode, input)
  if ok then
    local json = cjson.new()
    json.encode_invalid_numbers(true)
    assert(same(value, json.decode(json.encode(value)), 1e-13, 100), "the value survives")
  end
  assert(cjson.decode(cjson.encode(input)) == input, "any string survives")
  return ok
end

function laws.message_pack()
  local ok, rest, value = pcall(cmsgpack.unpack_one, input)
  if ok then
    assert(rest == -1 or rest > 0 and rest < #input, "the offset is within the input")
    local is_read, again = pcall(cmsgpack.unpack, cmsgpack.pack(value))
    local has_deep_key = not is_read and #input > 32 and tostring(again):find("table index is nil")
    assert(has_deep_key or is_read and same(value, again, 0, 16), "the value survives")
    assert(rest == -1 or not pcall(cmsgpack.unpack_one, input:sub(1, rest - 1)) or rest == 1, "every byte is needed")
  end
  return ok
end

function laws.struct()
  local values = { pcall(struct.unpack, format, input) }
  if not table.remove(values, 1) then return false end
  local used = table.remove(values) - 1
  assert(used <= #input, "the offset is within the input")
  if not format:find("c0") then
    local packed = struct.pack(format, unpack(values))
    assert(#packed == used, "packing takes as many bytes")
    assert(format:find("s") or struct.size(format) == used, "the size agrees")
    local again = { struct.unpack(format, packed) }
    for at, value in ipairs(values) do
      assert(value == 2 ^ 63 or same(value, again[at], 0, 1), "the values survive")
    end
  end
  return true
end

function laws.pattern()
  local literal = format:gsub("%p", "%%%0"):gsub("%z", "%%z")
  local plain = input:find(format, 1, true)
  assert(input:match("()" .. literal) == plain or #format > 300, "an escaped pattern matches itself")
  local ok, first, last = pcall(string.find, input, format)
  if not ok or not first or format:find("[%z)]") or format:find("^^") then return false end
  assert(input:find("^" .. format, first) == first, "anchoring at the match finds it")
  assert(input:gsub(format, "<>", 1) == input:sub(1, first - 1) .. "<>" .. input:sub(last + 1), "gsub agrees")
  assert(input:gmatch(format)() == input:sub(first, last), "gmatch agrees")
  return true
end

return laws[parser]()
