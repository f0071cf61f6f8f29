-- Amendments that wait for their work to be accepted. The owner is an attempt or,
-- for an undo, which any of its attempts may finish, a task. One that was
-- rejected has none: only that very proposal can still bring it.
CREATE TABLE amendments (
    seq    INTEGER PRIMARY KEY,
    id     TEXT NOT NULL UNIQUE,
    owner  TEXT NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX amendments_by_owner ON amendments (owner);

-- Finds the lineage that a new branch forked from.
CREATE INDEX states_by_accepted_commit ON states (manifest ->> 'commit') WHERE kind = 'accepted';
