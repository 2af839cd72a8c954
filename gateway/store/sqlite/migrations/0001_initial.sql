-- +goose Up
CREATE TABLE fentaris_tenants (
    tenant    TEXT PRIMARY KEY,
    revision  INTEGER NOT NULL DEFAULT 0,
    forgotten INTEGER NOT NULL DEFAULT 0, -- the change feed is complete only after this revision
    audit_id  INTEGER NOT NULL DEFAULT 0,
    epoch     INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE fentaris_records (
    tenant   TEXT NOT NULL,
    kind     TEXT NOT NULL,
    key      BLOB NOT NULL,
    revision INTEGER NOT NULL,
    expires  INTEGER NOT NULL, -- Unix milliseconds, or 0
    deleted  INTEGER NOT NULL, -- Unix milliseconds, or 0
    value    BLOB,
    PRIMARY KEY (tenant, kind, key)
) STRICT;
CREATE INDEX fentaris_records_by_revision ON fentaris_records (tenant, revision);
CREATE INDEX fentaris_records_by_expiry ON fentaris_records (tenant, expires) WHERE expires > 0;
CREATE INDEX fentaris_records_by_deletion ON fentaris_records (tenant, deleted) WHERE deleted > 0;

CREATE TABLE fentaris_counters (
    tenant  TEXT NOT NULL,
    key     BLOB NOT NULL,
    count   INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (tenant, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE fentaris_audit (
    tenant  TEXT NOT NULL,
    id      INTEGER NOT NULL,
    micros  INTEGER NOT NULL, -- Unix microseconds
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    mcp     TEXT NOT NULL,
    entry   BLOB NOT NULL,
    PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX fentaris_audit_by_time ON fentaris_audit (tenant, micros);
