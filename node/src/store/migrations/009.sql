-- All work that has to outlast a crash. A row stays until its work has ended, however old it is.
CREATE TABLE operations (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (kind, key)
);

INSERT INTO operations
SELECT record ->> 'operation', request, at,
       json_object('request', json_object('id', request, 'fingerprint', hex(fingerprint)), 'plan', json(record))
FROM journal WHERE record ->> 'operation' IN ('add', 'land', 'sync');

-- A landing from another machine used to have one branch, and now has a list.
UPDATE operations SET record = json_set(record, '$.plan.visitors', json_array(json(record -> '$.plan.visitor')))
WHERE json_type(record, '$.plan.visitor') = 'object';

-- The rest of the journal only tells a retry how far the first try got.
DELETE FROM journal WHERE record ->> 'operation' IN ('add', 'land', 'sync');
ALTER TABLE journal RENAME TO retry_notes;

-- These have no time of their own. They come after the rows above, in this order.
CREATE TEMP TABLE latest AS SELECT ifnull(max(at), 0) AS at FROM operations;

INSERT INTO operations
SELECT DISTINCT 'checkpoint', owner, latest.at, json_object('owner', owner)
FROM latest, (
    SELECT ifnull(tasks.record ->> '$.workspace.owner', tasks.id) AS owner
    FROM tabs JOIN tasks ON tasks.id = tabs.task WHERE tabs.record ->> 'owes_checkpoint'
);

INSERT INTO operations
SELECT 'remove-worktree', id, latest.at, json_object('task', id, 'part', record ->> '$.workspace.removing')
FROM latest, tasks WHERE record ->> '$.workspace.removing' IS NOT NULL;

INSERT INTO operations
SELECT 'delete', id, latest.at, json_object('task', id)
FROM latest, tasks WHERE record ->> '$.deletion.phase' != 'error';

INSERT INTO operations
SELECT 'delegation', task, latest.at, json_object('task', task) FROM latest, delegations WHERE archived_at IS NULL;

INSERT INTO operations
SELECT 'routine-run', id, latest.at, json_object('run', id) FROM latest, runs WHERE is_pending ORDER BY number;

INSERT INTO operations
SELECT iif(side = 'source', 'departure', 'arrival'), id, latest.at, record FROM latest, moves WHERE ended_at IS NULL;

DELETE FROM moves WHERE ended_at IS NULL;
ALTER TABLE moves RENAME TO ended_moves;

DROP TABLE latest;
