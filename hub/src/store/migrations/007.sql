-- All work that has to outlast a crash. A row stays until its work has ended, however old it is.
CREATE TABLE operations (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (kind, key)
);

INSERT INTO operations SELECT 'move', id, 0, record FROM moves ORDER BY rowid;
DROP TABLE moves;

INSERT INTO operations
SELECT 'pending-worktree', record ->> 'task', at, record FROM placements WHERE request GLOB 'halves/unjoined/*';

-- A landing has a row from before its merge, and may have one from after it, which sorts later and so wins.
REPLACE INTO operations
SELECT 'pending-cleanup', record ->> 'id', at, record FROM placements WHERE request GLOB 'landings/untold/*'
ORDER BY request;

DELETE FROM placements WHERE request GLOB 'halves/unjoined/*' OR request GLOB 'landings/untold/*';

INSERT INTO operations
SELECT 'github-relay', task, record ->> 'at', json_object('task', task) FROM members_tasks WHERE NOT is_finished;
ALTER TABLE members_tasks DROP COLUMN is_finished;

-- The plan of a landing used to have at most one branch, and now has a list.
UPDATE placements
SET record = json_object(
    'machine', record ->> 'machine',
    'visitors', json(iif(record ->> 'visitor' IS NULL, '[]', json_array(record -> 'visitor'))),
    'warnings', json_array()
)
WHERE json_type(record, '$.visitor') IS NOT NULL;
