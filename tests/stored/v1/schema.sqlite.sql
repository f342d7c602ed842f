CREATE TABLE IF NOT EXISTS wfcore_schema_versions (version integer PRIMARY KEY);
-- Tables that may hold long rows are not marked as narrow: in such a table SQLite reads a whole row
-- to compare its key.
--
-- A fenced condition is always true. It keeps PostgreSQL from taking that index for look-ups by key,
-- which it does for a table that was empty when it was last analysed.

CREATE TABLE wfcore_definitions (
    version text NOT NULL,
    workflow text NOT NULL,
    source text NOT NULL,
    PRIMARY KEY (version)
);
CREATE TABLE wfcore_workflows (
    id text NOT NULL,
    version text NOT NULL,
    deployed_at bigint NOT NULL,
    PRIMARY KEY (id)
) WITHOUT ROWID;
CREATE TABLE wfcore_instances (
    id text NOT NULL,
    workflow text NOT NULL,
    version text NOT NULL,
    ref text,
    status text NOT NULL,
    wake_at bigint,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    revision bigint NOT NULL,
    origin text NOT NULL,
    head text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX wfcore_instances_by_wake_at
    ON wfcore_instances (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX wfcore_instances_by_ref_id
    ON wfcore_instances (ref, id) WHERE ref IS NOT NULL;
CREATE INDEX wfcore_instances_by_status_id
    ON wfcore_instances (status, id) -- WHERE status IS NOT NULL;
CREATE INDEX wfcore_instances_by_workflow_id
    ON wfcore_instances (workflow, id) -- WHERE workflow IS NOT NULL;
CREATE INDEX wfcore_instances_by_workflow_status_id
    ON wfcore_instances (workflow, status, id) -- WHERE workflow IS NOT NULL AND status IS NOT NULL;
CREATE TABLE wfcore_parts (
    instance_id text NOT NULL,
    name text NOT NULL,
    revision bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (instance_id, name)
);
CREATE INDEX wfcore_parts_by_instance_id_revision
    ON wfcore_parts (instance_id, revision) -- WHERE revision IS NOT NULL;
CREATE TABLE wfcore_history (
    instance_id text NOT NULL,
    revision bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (instance_id, revision)
) WITHOUT ROWID;
CREATE TABLE wfcore_start_keys (
    key text NOT NULL,
    instance_id text NOT NULL,
    PRIMARY KEY (key)
) WITHOUT ROWID;
CREATE INDEX wfcore_start_keys_by_instance_id
    ON wfcore_start_keys (instance_id);
CREATE TABLE wfcore_labels (
    label text NOT NULL,
    instance_id text NOT NULL,
    PRIMARY KEY (label, instance_id)
) WITHOUT ROWID;
CREATE INDEX wfcore_labels_by_instance_id
    ON wfcore_labels (instance_id);
CREATE TABLE wfcore_jobs (
    instance_id text NOT NULL,
    slot text NOT NULL,
    lane text,
    ready_at bigint NOT NULL,
    worker text,
    queue text,
    body text NOT NULL,
    id text NOT NULL,
    PRIMARY KEY (instance_id, slot)
);
CREATE INDEX wfcore_jobs_by_lane_ready_at
    ON wfcore_jobs (lane, ready_at) WHERE lane IS NOT NULL;
CREATE INDEX wfcore_jobs_by_worker_queue
    ON wfcore_jobs (worker, queue) WHERE worker IS NOT NULL;
CREATE TABLE wfcore_workers (
    id text NOT NULL,
    seen_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    round bigint NOT NULL,
    kind text NOT NULL,
    PRIMARY KEY (id)
) WITHOUT ROWID;
CREATE TABLE wfcore_queues (
    name text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (name)
);
CREATE TABLE wfcore_entries (
    id text NOT NULL,
    instance_id text NOT NULL,
    task text NOT NULL,
    status text NOT NULL,
    position text NOT NULL,
    open_position text,
    disturbance text,
    owner text,
    deputy text,
    assignee text,
    overdue bigint,
    due_at bigint,
    body text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX wfcore_entries_by_instance_id_task
    ON wfcore_entries (instance_id, task);
CREATE INDEX wfcore_entries_by_position
    ON wfcore_entries (position);
CREATE INDEX wfcore_entries_by_status_position
    ON wfcore_entries (status, position);
CREATE INDEX wfcore_entries_by_open_position
    ON wfcore_entries (open_position) WHERE open_position IS NOT NULL;
CREATE INDEX wfcore_entries_by_disturbance_position
    ON wfcore_entries (disturbance, position) WHERE disturbance IS NOT NULL;
CREATE INDEX wfcore_entries_by_owner_position
    ON wfcore_entries (owner, position) WHERE owner IS NOT NULL;
CREATE INDEX wfcore_entries_by_deputy_position
    ON wfcore_entries (deputy, position) WHERE deputy IS NOT NULL;
CREATE INDEX wfcore_entries_by_assignee_position
    ON wfcore_entries (assignee, position) WHERE assignee IS NOT NULL;
CREATE INDEX wfcore_entries_by_overdue_position
    ON wfcore_entries (overdue, position) WHERE overdue IS NOT NULL;
CREATE INDEX wfcore_entries_by_due_at
    ON wfcore_entries (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE wfcore_human_tasks (
    id text NOT NULL,
    instance_id text NOT NULL,
    role text NOT NULL,
    position text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX wfcore_human_tasks_by_instance_id
    ON wfcore_human_tasks (instance_id);
CREATE INDEX wfcore_human_tasks_by_position
    ON wfcore_human_tasks (position);
CREATE INDEX wfcore_human_tasks_by_role_position
    ON wfcore_human_tasks (role, position);
CREATE TABLE wfcore_timers (
    workflow text NOT NULL,
    due_at bigint,
    body text NOT NULL,
    PRIMARY KEY (workflow)
);
CREATE TABLE wfcore_subscriptions (
    kind text NOT NULL,
    PRIMARY KEY (kind)
) WITHOUT ROWID;
CREATE TABLE wfcore_dead_letters (
    id text NOT NULL,
    instance_id text NOT NULL,
    created_at bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX wfcore_dead_letters_by_instance_id
    ON wfcore_dead_letters (instance_id);
INSERT INTO wfcore_schema_versions VALUES (1);
