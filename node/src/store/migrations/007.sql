-- The policy on a delegated task, and what came of it. It outlasts the task, for its hub to settle.
CREATE TABLE delegations (task TEXT PRIMARY KEY, archived_at INTEGER, record TEXT NOT NULL, patch TEXT);
CREATE INDEX delegations_by_age ON delegations (archived_at);

CREATE TABLE delegation_events (
    task TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    type TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (task, seq)
);
