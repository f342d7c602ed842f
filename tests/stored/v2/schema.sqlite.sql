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
-- States and jobs have format 2. The version keeps earlier releases from misreading them.

ALTER TABLE wfcore_human_tasks ADD COLUMN assignee text;
CREATE INDEX wfcore_human_tasks_by_assignee_position
    ON wfcore_human_tasks (assignee, position) WHERE assignee IS NOT NULL;
ALTER TABLE wfcore_jobs ADD COLUMN queue_key text;
ALTER TABLE wfcore_jobs ADD COLUMN line text;
CREATE INDEX wfcore_jobs_by_line_ready_at
    ON wfcore_jobs (line, ready_at) WHERE line IS NOT NULL;
CREATE TABLE wfcore_queue_keys (
    id text NOT NULL,
    queue text NOT NULL,
    queue_key text NOT NULL,
    expires_at bigint,
    body text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX wfcore_queue_keys_by_queue_expires_at
    ON wfcore_queue_keys (queue, expires_at);
CREATE TABLE wfcore_tickets (
    line text NOT NULL,
    position text NOT NULL,
    lane text NOT NULL,
    queue_key text NOT NULL,
    opens_at bigint NOT NULL,
    PRIMARY KEY (line, position)
) WITHOUT ROWID;
CREATE INDEX wfcore_tickets_by_lane_position
    ON wfcore_tickets (lane, position);
CREATE TABLE wfcore_listeners (
    instance_id text NOT NULL,
    id text NOT NULL,
    topic text NOT NULL,
    position text NOT NULL,
    unmatched text,
    since bigint NOT NULL,
    due_at bigint,
    refused text NOT NULL,
    PRIMARY KEY (instance_id, id)
) WITHOUT ROWID;
CREATE INDEX wfcore_listeners_by_topic_position
    ON wfcore_listeners (topic, position);
CREATE INDEX wfcore_listeners_by_unmatched
    ON wfcore_listeners (unmatched) WHERE unmatched IS NOT NULL;
CREATE TABLE wfcore_messages (
    id text NOT NULL,
    topic text,
    position text NOT NULL,
    unmatched text,
    fate text,
    published_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX wfcore_messages_by_fate_position
    ON wfcore_messages (fate, position) WHERE fate IS NOT NULL;
CREATE INDEX wfcore_messages_by_topic_position
    ON wfcore_messages (topic, position) WHERE topic IS NOT NULL;
CREATE INDEX wfcore_messages_by_unmatched
    ON wfcore_messages (unmatched) WHERE unmatched IS NOT NULL;
ALTER TABLE wfcore_instances ADD COLUMN end_hour bigint;
-- Only the last day is ever asked for, so older rows are not written again.
UPDATE wfcore_instances SET end_hour = updated_at / 3600000000
    WHERE status NOT IN ('active', 'active_with_errors')
    AND updated_at > (SELECT max(updated_at) FROM wfcore_instances) - 86400000000;
CREATE INDEX wfcore_instances_by_end_hour_status
    ON wfcore_instances (end_hour, status) WHERE end_hour IS NOT NULL;
INSERT INTO wfcore_schema_versions VALUES (2);
