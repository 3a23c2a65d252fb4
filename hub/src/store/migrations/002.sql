-- Machines that `--machine auto` passes over.
CREATE TABLE drained (machine TEXT PRIMARY KEY);
