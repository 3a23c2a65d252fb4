-- What the queues have done. It outlives the tasks, so that `digest` can tell the night.
CREATE TABLE queue_steps (seq INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX queue_steps_by_age ON queue_steps (at);

-- The titles that `add-batch` has added, so that giving a backlog again adds only what is new.
CREATE TABLE backlog_titles (
    repo TEXT NOT NULL,
    title TEXT NOT NULL,
    task TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL,
    PRIMARY KEY (repo, title)
);
