CREATE TABLE node (id TEXT NOT NULL);

CREATE TABLE tasks (id TEXT PRIMARY KEY, record TEXT NOT NULL);

CREATE TABLE tabs (task TEXT NOT NULL, tab TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (task, tab));

-- AUTOINCREMENT, so that a number is never given out again after pruning.
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, record TEXT NOT NULL);

-- `outcome` is the encoded reply, or the encoded error when `failed`.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    at INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    outcome BLOB NOT NULL
);
CREATE INDEX requests_by_age ON requests (at);

CREATE TABLE journal (request TEXT PRIMARY KEY, fingerprint BLOB NOT NULL, at INTEGER NOT NULL, record TEXT NOT NULL);

CREATE TABLE held_prompts (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task TEXT NOT NULL,
    tab TEXT NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);
