-- The events that wait for a plugin's hook. A row goes once the hook has ended, so a restart loses none.
CREATE TABLE plugin_events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    hook TEXT NOT NULL,
    tries INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX plugin_events_by_hook ON plugin_events (hook, seq);
