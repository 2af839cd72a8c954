-- +goose Up
CREATE TABLE fentaris_tenants (
    tenant    TEXT PRIMARY KEY,
    revision  BIGINT NOT NULL DEFAULT 0,
    forgotten BIGINT NOT NULL DEFAULT 0, -- the change feed is complete only after this revision
    audit_id  BIGINT NOT NULL DEFAULT 0,
    epoch     BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE fentaris_records (
    tenant   TEXT NOT NULL,
    kind     TEXT NOT NULL,
    key      BYTEA NOT NULL,
    revision BIGINT NOT NULL,
    expires  BIGINT NOT NULL, -- Unix milliseconds, or 0
    deleted  BIGINT NOT NULL, -- Unix milliseconds, or 0
    value    BYTEA,
    PRIMARY KEY (tenant, kind, key)
);
CREATE INDEX fentaris_records_by_revision ON fentaris_records (tenant, revision);
CREATE INDEX fentaris_records_by_expiry ON fentaris_records (tenant, expires) WHERE expires > 0;
CREATE INDEX fentaris_records_by_deletion ON fentaris_records (tenant, deleted) WHERE deleted > 0;

CREATE TABLE fentaris_counters (
    tenant  TEXT NOT NULL,
    key     BYTEA NOT NULL,
    count   BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (tenant, key)
);

CREATE TABLE fentaris_audit (
    tenant  TEXT NOT NULL,
    id      BIGINT NOT NULL,
    micros  BIGINT NOT NULL, -- Unix microseconds
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    mcp     TEXT NOT NULL,
    entry   BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX fentaris_audit_by_time ON fentaris_audit (tenant, micros);
