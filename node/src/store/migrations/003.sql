-- Every conversation that a task's tabs have held, and how far its transcript has been read.
CREATE TABLE conversations (
    task TEXT NOT NULL,
    transcript BLOB NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (task, transcript)
);

CREATE TABLE turns (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task TEXT NOT NULL,
    repo BLOB NOT NULL,
    repo_id TEXT,
    ended_at INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX turns_by_age ON turns (ended_at);
