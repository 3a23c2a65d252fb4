CREATE TABLE active_task (only INTEGER PRIMARY KEY CHECK (only = 1), task TEXT);

-- The last tasks seen on each other machine, as encoded `Task` messages. Can be rebuilt from the nodes.
CREATE TABLE mirror (machine TEXT NOT NULL, task TEXT NOT NULL, record BLOB NOT NULL, PRIMARY KEY (machine, task));

CREATE TABLE placements (request TEXT PRIMARY KEY, fingerprint BLOB NOT NULL, at INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX placements_by_age ON placements (at);

-- A tab of this machine has given work to that node, which may therefore write to it.
CREATE TABLE dispatches (task TEXT NOT NULL, tab TEXT NOT NULL, node TEXT NOT NULL, PRIMARY KEY (task, tab, node));
