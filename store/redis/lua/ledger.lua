local task, writes, others, ledger, due = unpack(KEYS)

-- The hash ledger has the totals, its expiry, and a field "claim:ID" for each attempt that can
-- still be settled. The sorted set due has the attempts that are reserved, by when that ends.

local function add(total, tokens, cost)
  redis.call('HINCRBY', ledger, total .. '_tokens', tokens)
  redis.call('HINCRBY', ledger, total .. '_cost', cost)
end

local function negative(amount)
  if amount == '0' then return amount end
  return (string.gsub('-' .. amount, '^%-%-', ''))
end

-- claim returns the total that an open attempt counts in, and its tokens and cost.
local function claim(id)
  return string.match(redis.call('HGET', ledger, 'claim:' .. id) or '', '^(%a+) (%S+) (%S+)$')
end

-- move counts an open attempt in another total, with another amount if one is given.
local function move(id, total, tokens, cost)
  local oldTotal, oldTokens, oldCost = claim(id)
  if oldTotal then
    tokens, cost = tokens or oldTokens, cost or oldCost
    add(total, tokens, cost)
    add(oldTotal, negative(oldTokens), negative(oldCost))
    if total == 'spent' then
      redis.call('HDEL', ledger, 'claim:' .. id)
    else
      redis.call('HSET', ledger, 'claim:' .. id, table.concat({total, tokens, cost}, ' '))
    end
  end
  redis.call('ZREM', due, id)
  return oldTotal ~= nil
end

-- abandon turns the reservations that end by the given time into unknown outcomes.
local function abandon(time)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', time)) do
    move(id, 'unknown')
  end
end

local function totals()
  abandon(text(now))
  local t = redis.call('HMGET', ledger,
    'spent_tokens', 'spent_cost', 'unknown_tokens', 'unknown_cost', 'reserved_tokens', 'reserved_cost')
  for i = 1, 6 do t[i] = t[i] or '0' end
  return t
end

-- fits counts down from the ceiling, because a sum past 2^53 would be rounded.
local function fits(amount, ceiling, spent, unknown, reserved)
  return ceiling - spent - unknown - reserved - amount >= 0
end

local function keepLedger(expires)
  redis.call('HSET', ledger, 'expires', expires)
  for _, key in ipairs({ledger, due}) do
    if expires == 'never' then redis.call('PERSIST', key) else expireAt(key, tonumber(expires)) end
  end
end

-- neededUntil returns the ledger's expiry after a claim. A task's lasts as long as its replies.
local function neededUntil(keep)
  local ofTask, expires = redis.call('HGET', task, 'expires'), redis.call('HGET', ledger, 'expires')
  if ofTask and tonumber(ofTask) > now then return ofTask end
  if keep == '0' or expires == 'never' then return 'never' end
  return text(math.max(now + keep, tonumber(expires or 0)))
end

function operations.balance()
  return table.concat(totals(), ' ')
end

-- reserve replies with the totals, whether the ledger has the claim, and the claim's part in them.
function operations.reserve(id, tokens, cost, maxTokens, maxCost, life, keep)
  local t = totals()
  local balance = table.concat(t, ' ')
  if claim(id) then
    redis.call('ZADD', due, 'XX', text(now + life), id)
    return balance .. ' true ' .. table.concat({claim(id)}, ' ')
  end
  if not (fits(tokens, maxTokens, t[1], t[3], t[5]) and fits(cost, maxCost, t[2], t[4], t[6])) then
    return balance .. ' false reserved 0 0'
  end
  add('reserved', tokens, cost)
  redis.call('HSET', ledger, 'claim:' .. id, 'reserved ' .. tokens .. ' ' .. cost)
  redis.call('ZADD', due, text(now + life), id)
  keepLedger(neededUntil(keep))
  return balance .. ' true reserved 0 0'
end

function operations.settle(id, total, tokens, cost)
  return tostring(move(id, total, tokens, cost))
end

