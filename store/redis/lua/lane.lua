local closure, times, places, line, patience = unpack(KEYS)

function operations.swap(old, new, keep)
  if (redis.call('GET', closure) or '') ~= old then return 'false' end
  if new == '' then
    redis.call('DEL', closure)
  else
    redis.call('SET', closure, new)
    expireAt(closure, now + keep)
  end
  return 'true'
end

-- pace is the step that pace.Pacer describes. It replies with the hold and the wait.
function operations.pace(newHold, requestCost, requestSlack, tokenCost, tokenSlack, force)
  local t = redis.call('HMGET', times, 'held', 'requests', 'tokens')
  local held = math.max(tonumber(t[1] or 0), now + newHold)
  local requests = math.max(tonumber(t[2] or 0), now)
  local tokens = math.max(tonumber(t[3] or 0), now)
  local wait = math.max(0, requests - now - requestSlack, tokens - now - tokenSlack)
  if force == '1' or (held == now and wait == 0) then
    requests, tokens = requests + requestCost, tokens + tokenCost
  end
  redis.call('HSET', times, 'held', text(held), 'requests', text(requests), 'tokens', text(tokens))
  expireAt(times, math.max(held, requests, tokens))
  return text(held - now) .. ' ' .. text(wait)
end

-- keepUntil gives a member of a sorted set a time, and keeps the set until its latest.
local function keepUntil(key, member, time)
  redis.call('ZADD', key, text(time), member)
  local latest = tonumber(redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2])
  expireAt(key, latest)
  return latest
end

local function leaveLine(process)
  redis.call('LREM', line, 0, process)
  redis.call('ZREM', patience, process)
end

-- enter is the step that pace.Gate describes. The line is a list, and patience has the time of each in it.
function operations.enter(id, process, limit, life, patientFor)
  redis.call('ZREMRANGEBYSCORE', places, '-inf', text(now))
  for _, gone in ipairs(redis.call('ZRANGEBYSCORE', patience, '-inf', text(now))) do leaveLine(gone) end
  if not redis.call('ZSCORE', places, id) then
    if limit == '0' then return 'false' end
    local turn = redis.call('LPOS', line, process)
    if redis.call('ZCARD', places) + (turn or redis.call('LLEN', line)) >= tonumber(limit) then
      if not turn then redis.call('RPUSH', line, process) end
      expireAt(line, keepUntil(patience, process, now + patientFor))
      return 'false'
    end
    leaveLine(process)
  end
  keepUntil(places, id, now + life)
  return 'true'
end

function operations.leave(id)
  redis.call('ZREM', places, id)
  return 'true'
end
