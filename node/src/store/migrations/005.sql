-- The tasks that `rove import` has taken, so that one that was deleted or moved does not come back.
CREATE TABLE imports (task TEXT PRIMARY KEY);
