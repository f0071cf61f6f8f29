-- One run of one check on one tree. Its output is in texts.
CREATE TABLE evidence (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    attempt     TEXT NOT NULL,
    tree        TEXT NOT NULL,
    command     TEXT NOT NULL,
    environment TEXT NOT NULL,
    record      TEXT NOT NULL
) STRICT;
CREATE INDEX evidence_by_tree ON evidence (tree);
CREATE INDEX evidence_by_attempt ON evidence (attempt);
CREATE INDEX evidence_with_stray_ports ON evidence (command) WHERE record ->> 'stray_ports' IS NOT NULL;

-- Accepted states that had not reached their branch when it moved, until they
-- have been replayed.
CREATE TABLE displaced (
    state  TEXT PRIMARY KEY,
    branch TEXT NOT NULL
) STRICT, WITHOUT ROWID;
