-- The moves that this hub has begun and not seen the end of.
CREATE TABLE moves (id TEXT PRIMARY KEY, record TEXT NOT NULL);
