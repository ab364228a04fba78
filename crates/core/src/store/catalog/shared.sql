CREATE TABLE storage (
    format   INTEGER NOT NULL,
    segments TEXT NOT NULL,
    grace    INTEGER NOT NULL
);

CREATE TABLE loose (
    file  TEXT PRIMARY KEY,
    until TIMESTAMPTZ
);
