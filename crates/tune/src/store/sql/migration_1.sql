-- Numbers of rows differ from store to store. Everything else that identifies a row is its content, so that stores
-- can be merged. Dates are microseconds since 1970.

CREATE TABLE devices (
    id        INTEGER PRIMARY KEY,
    kind      TEXT NOT NULL,
    model     TEXT NOT NULL,
    threads   INTEGER NOT NULL,
    limits    TEXT,     -- JSON
    predictor BLOB,
    predictor_binaries TEXT,  -- JSON list of keys
    trained_at INTEGER,
    UNIQUE (kind, model, threads)
) STRICT;

CREATE TABLE problems (
    id      INTEGER PRIMARY KEY,
    device  INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    problem TEXT NOT NULL,  -- canonical
    UNIQUE (device, problem)
) STRICT;

-- Only ever added to. Clustered by problem, so that reading one problem costs the same in a store of any size.
CREATE TABLE measurements (
    problem        INTEGER NOT NULL REFERENCES problems ON DELETE CASCADE,
    taken_at       INTEGER NOT NULL,
    vendor         TEXT NOT NULL,  -- empty for our own kernels
    config         TEXT NOT NULL,
    raced          INTEGER NOT NULL,
    family_version INTEGER NOT NULL,
    software       TEXT NOT NULL,
    time_us        REAL,
    spread         REAL,
    samples        INTEGER,
    failure        TEXT,
    detail         TEXT,
    PRIMARY KEY (problem, taken_at, vendor, config),
    CHECK ((time_us IS NULL) <> (failure IS NULL))
) STRICT, WITHOUT ROWID;

CREATE TABLE winners (
    problem  INTEGER PRIMARY KEY REFERENCES problems ON DELETE CASCADE,
    raced_at INTEGER NOT NULL,
    retired  INTEGER NOT NULL,  -- kept, so that merging an older store does not bring it back
    winner   TEXT NOT NULL      -- JSON
) STRICT;

-- Kernels that no predictor may serve. Only ever added to, so that replacing a predictor cannot bring one back.
CREATE TABLE bars (
    device         INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    software       TEXT NOT NULL,
    kernel         TEXT NOT NULL,
    family_version INTEGER NOT NULL,
    problem        TEXT NOT NULL,  -- on which it failed
    PRIMARY KEY (device, software, kernel, family_version, problem)
) STRICT, WITHOUT ROWID;

CREATE TABLE binaries (
    key  TEXT PRIMARY KEY,
    code BLOB NOT NULL  -- in zlib's format
) STRICT;

CREATE TABLE programs (
    name    TEXT PRIMARY KEY,
    problem TEXT  -- the job as last tuned, whose winner is the program's best configuration
) STRICT;

CREATE TABLE program_tags (
    program TEXT NOT NULL REFERENCES programs (name) ON DELETE CASCADE,
    tag     TEXT NOT NULL,
    PRIMARY KEY (program, tag)
) STRICT;

CREATE TABLE program_functions (
    program   TEXT NOT NULL REFERENCES programs (name) ON DELETE CASCADE,
    name      TEXT NOT NULL,
    extractor TEXT NOT NULL,
    features  TEXT NOT NULL,
    PRIMARY KEY (program, name, extractor)
) STRICT;

-- Problems under the names by which other stores know them.
CREATE VIEW named_problems AS
SELECT problems.id, kind, model, threads, problem
FROM problems JOIN devices ON devices.id = problems.device;
