-- Set for a prompt that waits for a turn to end. The others wait only for the engine to read.
ALTER TABLE held_prompts ADD COLUMN queue_id TEXT;

CREATE TABLE reports (delivery TEXT PRIMARY KEY, task TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX reports_by_task ON reports (task);

CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);
