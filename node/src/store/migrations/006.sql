CREATE TABLE routines (id TEXT PRIMARY KEY, record TEXT NOT NULL);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    routine TEXT NOT NULL,
    number INTEGER NOT NULL,
    is_pending INTEGER NOT NULL,
    delivery TEXT,
    record TEXT NOT NULL
);
CREATE INDEX runs_by_routine ON runs (routine, number);
CREATE INDEX runs_by_delivery ON runs (delivery);

-- The deliveries that a routine's webhook has taken, so that a repeat is dropped.
CREATE TABLE webhooks (routine TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (routine, key));
CREATE INDEX webhooks_by_age ON webhooks (at);

CREATE TABLE backlogs (repo TEXT PRIMARY KEY, next_id INTEGER NOT NULL);

CREATE TABLE issues (repo TEXT NOT NULL, id INTEGER NOT NULL, task TEXT, record TEXT NOT NULL, PRIMARY KEY (repo, id));
CREATE INDEX issues_by_task ON issues (task);
