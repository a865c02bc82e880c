-- One query, and so one transaction. The lock lets nodes start together.
SELECT pg_advisory_xact_lock(7499891);

DO $$ BEGIN
IF to_regclass('rps_store') IS NULL THEN
    CREATE TABLE rps_store (format integer NOT NULL, revision bigint NOT NULL);
    INSERT INTO rps_store VALUES (1, 0);

    -- Every append rewrites its journal's row, so leave room on the page.
    CREATE TABLE rps_journals (
        number integer PRIMARY KEY,
        epoch bigint NOT NULL,
        holder text,
        expires timestamptz NOT NULL,
        vacant boolean NOT NULL
    ) WITH (fillfactor = 10);

    CREATE TABLE rps_batches (
        journal integer,
        position bigint,
        batch bytea NOT NULL,
        PRIMARY KEY (journal, position)
    );
    -- Batches are short-lived and mostly random bytes: compressing them is wasted work.
    ALTER TABLE rps_batches ALTER batch SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

    CREATE TABLE rps_records (key bytea PRIMARY KEY, value bytea NOT NULL);
END IF;
END $$;
