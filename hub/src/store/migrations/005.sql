-- GitHub's number for a team member, or 0 for the hub's own user.
ALTER TABLE reservations ADD COLUMN account INTEGER NOT NULL DEFAULT 0;
ALTER TABLE reservations ADD COLUMN is_consult INTEGER NOT NULL DEFAULT 0;

CREATE TABLE web_uses (
    account INTEGER NOT NULL,
    -- In UTC, as YYYY-MM-DD.
    day TEXT NOT NULL,
    tool TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (account, day, tool)
);

-- Each member's GitHub tokens, encrypted.
CREATE TABLE credentials (account INTEGER PRIMARY KEY, sealed BLOB NOT NULL);

-- OAuth clients. Anyone may register one, so those that nobody has signed in with do not stay.
CREATE TABLE clients (id TEXT PRIMARY KEY, at INTEGER NOT NULL, is_used INTEGER NOT NULL, record TEXT NOT NULL);

CREATE TABLE tokens (
    -- SHA-256.
    hash BLOB PRIMARY KEY,
    kind TEXT NOT NULL,
    -- Shared by all that come of one sign-in.
    grant_id TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    is_spent INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX tokens_by_grant ON tokens (grant_id);
CREATE INDEX tokens_by_expiry ON tokens (expires_at);

CREATE TABLE members_tasks (task TEXT PRIMARY KEY, is_finished INTEGER NOT NULL, record TEXT NOT NULL);
