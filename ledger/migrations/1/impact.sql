-- The claims in force. Each change to them is also an event.
CREATE TABLE claims (
    attempt  TEXT NOT NULL,
    selector TEXT NOT NULL,
    mode     TEXT NOT NULL,
    expires  INTEGER NOT NULL,
    PRIMARY KEY (attempt, selector)
) STRICT, WITHOUT ROWID;

-- What has been worked out about live attempts. A key names the content that its
-- value derives from, so a row is never wrong, and any row may be deleted.
CREATE TABLE memos (
    attempt TEXT NOT NULL,
    topic   TEXT NOT NULL,
    key     TEXT NOT NULL UNIQUE,
    value   TEXT NOT NULL,
    PRIMARY KEY (attempt, topic)
) STRICT;
