-- Turns the stock globals into the read-only ones that scripts see.
--
-- Lua 5.1 has no read-only tables, so scripts get empty stand-ins, whose metatables read through to the real
-- tables and refuse writes. Functions that bypass metatables look stand-ins up in `contents`.
local contents, registration, refuse_write, refuse_read = ...
local globals, setfenv = _G, setfenv
globals._G, globals.getfenv, globals.setfenv, globals.print = nil, nil, nil, nil

local shown_metatable = {}
local function freeze(real, stand_in)
  local metatable = { __index = real, __newindex = refuse_write, __metatable = shown_metatable }
  stand_in = setmetatable(stand_in or {}, metatable)
  contents[stand_in] = real
  return stand_in, metatable
end
freeze({}, shown_metatable)

local function strict(real)
  return setmetatable(real, { __index = refuse_read })
end

for name, value in pairs(globals) do
  if type(value) == "table" then
    globals[name] = freeze(value)
  end
end
globals.server = globals.redis
getmetatable("").__metatable = freeze({ __index = globals.string })

local environment, running_metatable = freeze(strict(globals))
globals._G = environment
setfenv(0, environment)

registration = freeze(strict(registration))
local _, loading_metatable = freeze(strict({ redis = registration, server = registration }))

return {
  globals = globals,
  running_metatable = running_metatable,
  loading_metatable = loading_metatable,

  index = function(table, key)
    return table[key]
  end,

  -- Comparing in Lua code lets the hook interrupt a sort.
  interruptible_order = function(less)
    if less then
      return function(a, b) return (less(a, b)) end
    end
    return function(a, b) return a < b end
  end,
}
