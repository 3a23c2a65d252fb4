-- The ledger: what each delegated task has reserved and spent, in millionths of a dollar.
CREATE TABLE reservations (
    task TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    -- The month that it counts in, as YYYY-MM.
    period TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- The first reservation, and the size of each extension.
    step INTEGER NOT NULL,
    extensions INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    is_settled INTEGER NOT NULL
);
CREATE INDEX reservations_by_period ON reservations (period);
CREATE INDEX open_reservations ON reservations (task) WHERE NOT is_settled;
