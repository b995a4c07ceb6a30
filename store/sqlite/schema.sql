-- Format version 2. Times are microseconds since 1970, and costs are budget.Money.

CREATE TABLE tasks (
	id        TEXT PRIMARY KEY,
	owner     TEXT NOT NULL,
	lease_end INTEGER NOT NULL,
	last_run  INTEGER NOT NULL,
	outcome   TEXT NOT NULL,
	stop      TEXT NOT NULL,
	class     TEXT NOT NULL,
	ready_at  INTEGER NOT NULL,
	expires   INTEGER, -- NULL once it has passed and only writes are left
	seal      INTEGER NOT NULL DEFAULT 0 -- a hash of its writes, as seal.go says; version 1 lacks it
) STRICT, WITHOUT ROWID;
CREATE INDEX tasks_by_expiry ON tasks (expires) WHERE expires IS NOT NULL;

CREATE TABLE records (
	task   TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE,
	key    TEXT NOT NULL,
	scope  TEXT NOT NULL,
	name   TEXT NOT NULL,
	kind   TEXT NOT NULL,
	done   INTEGER NOT NULL,
	at     INTEGER NOT NULL,
	sum    BLOB NOT NULL,
	output BLOB,
	PRIMARY KEY (task, key)
) STRICT;
CREATE INDEX records_that_expire ON records (task) WHERE kind <> 'write';

CREATE TABLE ledgers (
	name            TEXT PRIMARY KEY,
	spent_tokens    INTEGER NOT NULL,
	spent_cost      INTEGER NOT NULL,
	unknown_tokens  INTEGER NOT NULL,
	unknown_cost    INTEGER NOT NULL,
	reserved_tokens INTEGER NOT NULL,
	reserved_cost   INTEGER NOT NULL,
	expires         INTEGER NOT NULL -- the largest integer for never
) STRICT, WITHOUT ROWID;
CREATE INDEX ledgers_by_expiry ON ledgers (expires);

-- The attempts that can still be settled.
CREATE TABLE claims (
	ledger  TEXT NOT NULL REFERENCES ledgers ON DELETE CASCADE,
	attempt TEXT NOT NULL,
	tokens  INTEGER NOT NULL,
	cost    INTEGER NOT NULL,
	until   INTEGER, -- when the reservation ends; NULL for an unknown outcome
	PRIMARY KEY (ledger, attempt)
) STRICT, WITHOUT ROWID;
CREATE INDEX claims_reserved ON claims (ledger, until) WHERE until IS NOT NULL;

CREATE TABLE closures (
	lane    TEXT PRIMARY KEY,
	record  TEXT NOT NULL,
	expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX closures_by_expiry ON closures (expires);
