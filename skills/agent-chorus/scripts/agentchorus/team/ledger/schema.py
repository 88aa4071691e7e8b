"""The stored format. Its version is SQLite's `user_version`; times are seconds since the epoch; lists are JSON."""

# The policies, each with the value that holds until the operator sets it.
POLICIES = {
    "self-service": "off",
    "ack-within": "900",
    "stall-after": "1800",
    "attribution": "allow",
    "require-review": "off",
}

# A later format is one more script here, which brings the one before it up to date.
MIGRATIONS = (
    """
    CREATE TABLE lanes (
        name TEXT PRIMARY KEY COLLATE NOCASE,
        worktree TEXT UNIQUE,                   -- NULL once retiring has removed it
        branch TEXT NOT NULL,
        provider TEXT,
        profile TEXT,
        token TEXT,                             -- NULL for a lane that joined by itself
        retired INTEGER NOT NULL DEFAULT 0,
        active_at REAL NOT NULL,
        report INTEGER,                         -- its newest
        untold_backlog INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE issues (
        number INTEGER PRIMARY KEY,
        title TEXT NOT NULL DEFAULT '',
        state TEXT NOT NULL DEFAULT 'open',     -- open, merged, closed
        labels TEXT NOT NULL DEFAULT '[]',
        after TEXT NOT NULL DEFAULT '[]',
        paths TEXT NOT NULL DEFAULT '{}',       -- key: pattern
        provider TEXT,
        "group" TEXT,
        owner TEXT,
        outcome TEXT,                           -- what this owner last reported
        taken_from TEXT,
        offer TEXT,                             -- the current one
        handoff TEXT                            -- the last accepted offer
    );
    CREATE INDEX owned ON issues (owner, number, outcome, offer) WHERE owner IS NOT NULL;
    CREATE TABLE offers (
        id TEXT PRIMARY KEY,
        issue INTEGER NOT NULL,
        sender TEXT NOT NULL,
        recipient TEXT NOT NULL,
        at REAL NOT NULL,
        summary TEXT NOT NULL,
        context TEXT NOT NULL
    );
    CREATE TABLE reservations (
        lane TEXT NOT NULL,
        key TEXT NOT NULL,
        pattern TEXT NOT NULL,
        issue INTEGER,
        reason TEXT,
        PRIMARY KEY (lane, key)
    );
    CREATE TABLE queue (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        lane TEXT NOT NULL,
        keys TEXT NOT NULL,                     -- key: pattern
        issue INTEGER,
        reason TEXT,
        companions TEXT NOT NULL                -- path: commits shared with the keys
    );
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        sender TEXT NOT NULL,
        at REAL NOT NULL,
        thread TEXT,                            -- NULL: it opens the thread that its own id names
        reply_to INTEGER,
        ack_by REAL,
        decision INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX decisions ON messages (id) WHERE decision;
    CREATE TABLE deliveries (
        message INTEGER NOT NULL,
        recipient TEXT NOT NULL,
        read_at REAL,
        ack_at REAL,
        due REAL,                               -- set while the sender still waits for the acknowledgement
        PRIMARY KEY (message, recipient)
    ) WITHOUT ROWID;
    CREATE INDEX unread ON deliveries (recipient, message, read_at) WHERE read_at IS NULL;
    CREATE INDEX awaited ON deliveries (recipient, due) WHERE due IS NOT NULL;
    CREATE TABLE reports (
        id INTEGER PRIMARY KEY,
        lane TEXT NOT NULL,
        at REAL NOT NULL,
        state TEXT NOT NULL,
        issues TEXT NOT NULL,
        head TEXT,
        backlog INTEGER NOT NULL,
        remaining TEXT NOT NULL,
        summary TEXT NOT NULL,
        evidence TEXT
    );
    CREATE TABLE reviews (
        report INTEGER NOT NULL,
        reviewer TEXT NOT NULL,
        at REAL NOT NULL,
        verdict TEXT NOT NULL,
        evidence TEXT NOT NULL,
        PRIMARY KEY (report, reviewer)
    );
    CREATE TABLE gate_runs (
        id INTEGER PRIMARY KEY,
        lane TEXT NOT NULL,
        at REAL NOT NULL,
        command TEXT NOT NULL,
        head TEXT NOT NULL,
        base TEXT NOT NULL,
        status INTEGER NOT NULL,
        output TEXT NOT NULL
    );
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE requests (
        key TEXT NOT NULL,
        caller TEXT NOT NULL,
        digest TEXT NOT NULL,
        outcome TEXT NOT NULL,
        PRIMARY KEY (key, caller)
    );
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        actor TEXT NOT NULL,
        event TEXT NOT NULL,
        details TEXT NOT NULL
    );
    CREATE INDEX recent ON events (at);
    """,
    """
    ALTER TABLE issues ADD COLUMN discussion TEXT;  -- the one behind it: its id, subject and decision
    ALTER TABLE issues ADD COLUMN action TEXT;      -- which of a decision's next actions it was imported from
    ALTER TABLE issues ADD COLUMN body TEXT;
    ALTER TABLE reports ADD COLUMN in_base INTEGER; -- whether the base already had the commit of a ready report
    CREATE UNIQUE INDEX imported ON issues (action) WHERE action IS NOT NULL;
    CREATE TABLE issue_reports (
        issue INTEGER NOT NULL,
        report INTEGER NOT NULL,
        PRIMARY KEY (issue, report)
    ) WITHOUT ROWID;
    -- Each report's list is split by hand, because SQLite's JSON functions are optional before 3.38.
    WITH RECURSIVE split (report, issue, rest) AS (
        SELECT id, NULL, trim(issues, '[]') || ',' FROM reports WHERE issues != '[]'
        UNION ALL
        SELECT report, CAST(rest AS INTEGER), substr(rest, instr(rest, ',') + 1) FROM split WHERE rest != ''
    )
    INSERT INTO issue_reports SELECT issue, report FROM split WHERE issue IS NOT NULL;
    """,
    """
    ALTER TABLE reports ADD COLUMN fork TEXT;       -- where the commit of a ready report left the base
    ALTER TABLE reports ADD COLUMN stashed INTEGER; -- whether the lane had stashed something since then
    CREATE TABLE verdicts (                         -- those of `agent-chorus review`
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        review TEXT NOT NULL,
        tree TEXT NOT NULL,                         -- the files that were reviewed
        fork TEXT NOT NULL,
        origin TEXT NOT NULL,                   -- the commit's author, date and subject, which a rewrite keeps
        verdict TEXT NOT NULL                       -- pass, block
    );
    CREATE TABLE holds (                            -- the block on a lane, which no rewrite of its commits sheds
        lane TEXT PRIMARY KEY COLLATE NOCASE,
        at REAL NOT NULL,
        review TEXT NOT NULL,
        head TEXT NOT NULL
    );
    """,
)
VERSION = len(MIGRATIONS)
