-- This node's side of each move. `ended_at` is set once nothing is left to do, and the row only answers repeats.
CREATE TABLE moves (id TEXT NOT NULL, side TEXT NOT NULL, ended_at INTEGER, record TEXT NOT NULL, PRIMARY KEY (id, side));
