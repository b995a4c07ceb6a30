-- The hash task has the owner, the lease and the ending. The hashes writes and others have the
-- records by key.

-- A clock that steps back does not revive a lease that was released.
local function running()
  local times = redis.call('HMGET', task, 'lease_end', 'last_run')
  return times[1] ~= times[2] and tonumber(times[1] or 0) > now
end

-- keepRecords leaves it to the server to expire all but the writes, and a task that has some.
local function keepRecords()
  local expires = tonumber(redis.call('HGET', task, 'expires'))
  expireAt(others, expires)
  if redis.call('EXISTS', writes) == 1 then redis.call('PERSIST', task) else expireAt(task, expires) end
end

local function lease(length, retention)
  local readyAt = tonumber(redis.call('HGET', task, 'ready_at') or 0)
  local expires = text(math.max(now + length, math.max(now, readyAt) + retention))
  redis.call('HSET', task, 'lease_end', text(now + length), 'last_run', text(now), 'expires', expires)
  keepRecords()
  if redis.call('EXISTS', ledger) == 1 then keepLedger(expires) end
end

-- asOwner makes an operation whose first argument must be the task's owner.
local function asOwner(change)
  return function(owner, ...)
    local current = redis.call('HGET', task, 'owner')
    if not current then return 'gone' end
    if current ~= owner then return 'not_owner' end
    change(...)
    return 'true'
  end
end

function operations.acquire(owner, length, retention)
  if running() and redis.call('HGET', task, 'owner') ~= owner then return 'false' end
  redis.call('HSET', task, 'owner', owner)
  lease(length, retention)
  abandon('+inf')
  return 'true'
end

-- A renewal that was cancelled on its way can arrive after the release, and must not undo it.
operations.renew = asOwner(function(length, retention)
  local times = redis.call('HMGET', task, 'lease_end', 'last_run')
  if times[1] ~= times[2] then lease(length, retention) end
end)

operations.release = asOwner(function(retention, outcome, stop, class, readyAt)
  if outcome then
    redis.call('HSET', task, 'outcome', outcome, 'stop', stop, 'class', class, 'ready_at', readyAt)
  end
  lease(0, retention)
end)

-- HSET comes first, because a full server refuses only a script's first write.
operations.put = asOwner(function(kind, key, record)
  redis.call('HSET', kind == 'write' and writes or others, key, record)
  redis.call('HDEL', kind == 'write' and others or writes, key)
  keepRecords()
end)

-- The keys are read from ARGV, because there can be more than a function takes.
operations.drop = asOwner(function()
  for i = 3, #ARGV do
    redis.call('HDEL', writes, ARGV[i])
    redis.call('HDEL', others, ARGV[i])
  end
  keepRecords()
end)

function operations.forget()
  if running() then return 'running' end
  local found = redis.call('EXISTS', task) == 1
  redis.call('UNLINK', task, writes, others, ledger, due)
  return tostring(found)
end
