-- The state graph. A manifest is the JSON that its digest covers; the other
-- columns repeat parts of it for look-up.
CREATE TABLE states (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    kind     TEXT NOT NULL,
    task     TEXT NOT NULL,
    attempt  TEXT NOT NULL,
    digest   TEXT NOT NULL,
    manifest TEXT NOT NULL
) STRICT;
CREATE INDEX states_by_ending ON states (substr(id, -3));
CREATE INDEX states_by_attempt ON states (attempt, kind);
CREATE INDEX states_by_kind ON states (kind);

CREATE TABLE parents (
    parent TEXT NOT NULL,
    role   TEXT NOT NULL,
    state  TEXT NOT NULL,
    PRIMARY KEY (parent, role, state)
) STRICT, WITHOUT ROWID;

-- What a manifest's roots name, by the SHA-256 of the body.
CREATE TABLE roots (
    digest TEXT PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

-- Free text stands apart from the graph, under a salted digest, so that it can
-- be erased while the graph still verifies.
CREATE TABLE texts (
    seq     INTEGER PRIMARY KEY,
    owner   TEXT NOT NULL UNIQUE,
    attempt TEXT NOT NULL,
    at      INTEGER NOT NULL,
    form    TEXT NOT NULL, -- public, clear, age or forgotten
    salt    TEXT NOT NULL,
    body    BLOB NOT NULL
) STRICT;
CREATE INDEX private_texts_by_attempt ON texts (attempt) WHERE form IN ('clear', 'age');
CREATE INDEX private_texts_by_age ON texts (at) WHERE form IN ('clear', 'age');

CREATE TABLE heads (
    name  TEXT PRIMARY KEY,
    state TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    attempt TEXT NOT NULL,
    state   TEXT NOT NULL,
    data    TEXT NOT NULL,
    patches TEXT NOT NULL DEFAULT '' -- the id of the row of a view that data is merged into
) STRICT;
CREATE INDEX events_by_attempt ON events (attempt, kind);
CREATE INDEX events_by_kind ON events (kind);

CREATE TRIGGER states_stay BEFORE UPDATE ON states BEGIN SELECT raise(ABORT, 'states are immutable'); END;
CREATE TRIGGER states_last BEFORE DELETE ON states BEGIN SELECT raise(ABORT, 'states are immutable'); END;
CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT raise(ABORT, 'events are immutable'); END;
CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT raise(ABORT, 'events are immutable'); END;

-- Sessions and attempts are views of the events: each row is its events' data,
-- merged in order.
CREATE TABLE sessions (
    seq     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    updated INTEGER NOT NULL,
    view    TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_with_slot ON sessions (seq) WHERE view ->> 'slot' != '' AND NOT view ->> 'reclaimed';
CREATE INDEX sessions_by_conversation ON sessions (view ->> 'conversation');

CREATE TABLE attempts (
    seq     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    updated INTEGER NOT NULL,
    view    TEXT NOT NULL
) STRICT;
CREATE INDEX attempts_by_task ON attempts (view ->> 'task');
CREATE INDEX attempts_by_session ON attempts (view ->> 'session');
CREATE INDEX attempts_by_status ON attempts (view ->> 'status');
