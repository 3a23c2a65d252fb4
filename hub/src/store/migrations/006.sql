-- For a consult: what it takes to learn its cost from its node, if the hub stops before the answer.
ALTER TABLE reservations ADD COLUMN question TEXT;
