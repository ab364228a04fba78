CREATE TABLE database (
    token   INTEGER NOT NULL,
    horizon INTEGER NOT NULL
) STRICT;

CREATE TABLE versions (
    id          INTEGER PRIMARY KEY,
    name        TEXT NOT NULL,
    folded      TEXT UNIQUE,
    parent      INTEGER,
    origin      INTEGER NOT NULL,
    created     INTEGER NOT NULL,
    owner       TEXT NOT NULL,
    description TEXT NOT NULL,
    by_object   INTEGER NOT NULL,
    visibility  TEXT NOT NULL
) STRICT;

CREATE TABLE states (
    id       INTEGER PRIMARY KEY,
    version  INTEGER NOT NULL,
    previous INTEGER NOT NULL,
    base     INTEGER NOT NULL,
    floor    INTEGER NOT NULL,
    source   INTEGER,
    schema   INTEGER NOT NULL,
    token    INTEGER NOT NULL,
    moment   INTEGER NOT NULL,
    kind     TEXT NOT NULL,
    author   TEXT NOT NULL,
    message  TEXT NOT NULL,
    changes  TEXT NOT NULL,
    pruned   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX states_by_version ON states (version);

CREATE TABLE documents (
    hash INTEGER PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;

CREATE TABLE segments (
    id          INTEGER PRIMARY KEY,
    version     INTEGER NOT NULL,
    table_id    INTEGER NOT NULL,
    first_state INTEGER NOT NULL,
    last_state  INTEGER NOT NULL,
    until       INTEGER,
    rows        INTEGER NOT NULL,
    bytes       INTEGER NOT NULL,
    checksum    INTEGER NOT NULL,
    file        TEXT,
    inline      BLOB
) STRICT;
CREATE INDEX segments_by_layer ON segments (version, table_id, last_state);

CREATE TABLE counters (
    table_id INTEGER PRIMARY KEY,
    last     INTEGER NOT NULL
) STRICT;

CREATE TABLE renumberings (
    table_id INTEGER NOT NULL,
    state    INTEGER NOT NULL,
    old      INTEGER NOT NULL,
    new      INTEGER NOT NULL,
    own      INTEGER NOT NULL,
    PRIMARY KEY (table_id, state, old)
) STRICT, WITHOUT ROWID;

CREATE TABLE moves (
    table_id INTEGER NOT NULL,
    state    INTEGER NOT NULL,
    step     INTEGER NOT NULL,
    version  INTEGER NOT NULL,
    key      BLOB NOT NULL,
    origin   BLOB NOT NULL,
    PRIMARY KEY (table_id, state, step)
) STRICT, WITHOUT ROWID;
CREATE INDEX moves_by_layer ON moves (table_id, version, step, state);

CREATE TABLE resolutions (
    version INTEGER NOT NULL,
    choice  BLOB NOT NULL,
    side    TEXT NOT NULL,
    PRIMARY KEY (version, choice)
) STRICT, WITHOUT ROWID;

CREATE TABLE markers (
    folded  TEXT PRIMARY KEY,
    name    TEXT NOT NULL,
    state   INTEGER NOT NULL,
    created INTEGER NOT NULL,
    author  TEXT NOT NULL
) STRICT;

CREATE TABLE pins (
    name    TEXT PRIMARY KEY,
    holder  TEXT NOT NULL,
    state   INTEGER NOT NULL,
    onward  INTEGER NOT NULL,
    updated INTEGER NOT NULL
) STRICT;

CREATE TABLE batches (
    id          INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    arrival     TEXT,
    json        TEXT NOT NULL
) STRICT;
CREATE INDEX batches_by_fingerprint ON batches (fingerprint);
CREATE INDEX batches_by_arrival ON batches (arrival) WHERE arrival IS NOT NULL;

CREATE TABLE entries (
    kind  TEXT NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;
