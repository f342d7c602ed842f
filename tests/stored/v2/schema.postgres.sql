CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY);
-- Tables that may hold long rows are not marked as narrow: in such a table SQLite reads a whole row
-- to compare its key.
--
-- A fenced condition is always true. It keeps PostgreSQL from taking that index for look-ups by key,
-- which it does for a table that was empty when it was last analysed.

CREATE TABLE definitions (
    version text COLLATE "C" NOT NULL,
    workflow text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    PRIMARY KEY (version)
);
CREATE TABLE workflows (
    id text COLLATE "C" NOT NULL,
    version text COLLATE "C" NOT NULL,
    deployed_at bigint NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE instances (
    id text COLLATE "C" NOT NULL,
    workflow text COLLATE "C" NOT NULL,
    version text COLLATE "C" NOT NULL,
    ref text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    wake_at bigint,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    revision bigint NOT NULL,
    origin text COLLATE "C" NOT NULL,
    head text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
) WITH (fillfactor = 70);
CREATE INDEX instances_by_wake_at
    ON instances (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX instances_by_ref_id
    ON instances (ref, id) WHERE ref IS NOT NULL;
CREATE INDEX instances_by_status_id
    ON instances (status, id)  WHERE status IS NOT NULL;
CREATE INDEX instances_by_workflow_id
    ON instances (workflow, id)  WHERE workflow IS NOT NULL;
CREATE INDEX instances_by_workflow_status_id
    ON instances (workflow, status, id)  WHERE workflow IS NOT NULL AND status IS NOT NULL;
CREATE TABLE parts (
    instance_id text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, name)
);
CREATE INDEX parts_by_instance_id_revision
    ON parts (instance_id, revision)  WHERE revision IS NOT NULL;
CREATE TABLE history (
    instance_id text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, revision)
);
CREATE TABLE start_keys (
    key text COLLATE "C" NOT NULL,
    instance_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (key)
);
CREATE INDEX start_keys_by_instance_id
    ON start_keys (instance_id);
CREATE TABLE labels (
    label text COLLATE "C" NOT NULL,
    instance_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (label, instance_id)
);
CREATE INDEX labels_by_instance_id
    ON labels (instance_id);
CREATE TABLE jobs (
    instance_id text COLLATE "C" NOT NULL,
    slot text COLLATE "C" NOT NULL,
    lane text COLLATE "C",
    ready_at bigint NOT NULL,
    worker text COLLATE "C",
    queue text COLLATE "C",
    body text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, slot)
) WITH (fillfactor = 70);
CREATE INDEX jobs_by_lane_ready_at
    ON jobs (lane, ready_at) WHERE lane IS NOT NULL;
CREATE INDEX jobs_by_worker_queue
    ON jobs (worker, queue) WHERE worker IS NOT NULL;
CREATE TABLE workers (
    id text COLLATE "C" NOT NULL,
    seen_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    round bigint NOT NULL,
    kind text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE queues (
    name text COLLATE "C" NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (name)
);
CREATE TABLE entries (
    id text COLLATE "C" NOT NULL,
    instance_id text COLLATE "C" NOT NULL,
    task text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    position text COLLATE "C" NOT NULL,
    open_position text COLLATE "C",
    disturbance text COLLATE "C",
    owner text COLLATE "C",
    deputy text COLLATE "C",
    assignee text COLLATE "C",
    overdue bigint,
    due_at bigint,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX entries_by_instance_id_task
    ON entries (instance_id, task);
CREATE INDEX entries_by_position
    ON entries (position);
CREATE INDEX entries_by_status_position
    ON entries (status, position);
CREATE INDEX entries_by_open_position
    ON entries (open_position) WHERE open_position IS NOT NULL;
CREATE INDEX entries_by_disturbance_position
    ON entries (disturbance, position) WHERE disturbance IS NOT NULL;
CREATE INDEX entries_by_owner_position
    ON entries (owner, position) WHERE owner IS NOT NULL;
CREATE INDEX entries_by_deputy_position
    ON entries (deputy, position) WHERE deputy IS NOT NULL;
CREATE INDEX entries_by_assignee_position
    ON entries (assignee, position) WHERE assignee IS NOT NULL;
CREATE INDEX entries_by_overdue_position
    ON entries (overdue, position) WHERE overdue IS NOT NULL;
CREATE INDEX entries_by_due_at
    ON entries (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE human_tasks (
    id text COLLATE "C" NOT NULL,
    instance_id text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    position text COLLATE "C" NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX human_tasks_by_instance_id
    ON human_tasks (instance_id);
CREATE INDEX human_tasks_by_position
    ON human_tasks (position);
CREATE INDEX human_tasks_by_role_position
    ON human_tasks (role, position);
CREATE TABLE timers (
    workflow text COLLATE "C" NOT NULL,
    due_at bigint,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (workflow)
);
CREATE TABLE subscriptions (
    kind text COLLATE "C" NOT NULL,
    PRIMARY KEY (kind)
);
CREATE TABLE dead_letters (
    id text COLLATE "C" NOT NULL,
    instance_id text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX dead_letters_by_instance_id
    ON dead_letters (instance_id);
INSERT INTO schema_versions VALUES (1);
-- States and jobs have format 2. The version keeps earlier releases from misreading them.

ALTER TABLE human_tasks ADD COLUMN assignee text COLLATE "C";
CREATE INDEX human_tasks_by_assignee_position
    ON human_tasks (assignee, position) WHERE assignee IS NOT NULL;
ALTER TABLE jobs ADD COLUMN queue_key text COLLATE "C";
ALTER TABLE jobs ADD COLUMN line text COLLATE "C";
CREATE INDEX jobs_by_line_ready_at
    ON jobs (line, ready_at) WHERE line IS NOT NULL;
CREATE TABLE queue_keys (
    id text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    queue_key text COLLATE "C" NOT NULL,
    expires_at bigint,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX queue_keys_by_queue_expires_at
    ON queue_keys (queue, expires_at);
CREATE TABLE tickets (
    line text COLLATE "C" NOT NULL,
    position text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL,
    queue_key text COLLATE "C" NOT NULL,
    opens_at bigint NOT NULL,
    PRIMARY KEY (line, position)
);
CREATE INDEX tickets_by_lane_position
    ON tickets (lane, position);
CREATE TABLE listeners (
    instance_id text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    topic text COLLATE "C" NOT NULL,
    position text COLLATE "C" NOT NULL,
    unmatched text COLLATE "C",
    since bigint NOT NULL,
    due_at bigint,
    refused text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, id)
);
CREATE INDEX listeners_by_topic_position
    ON listeners (topic, position);
CREATE INDEX listeners_by_unmatched
    ON listeners (unmatched) WHERE unmatched IS NOT NULL;
CREATE TABLE messages (
    id text COLLATE "C" NOT NULL,
    topic text COLLATE "C",
    position text COLLATE "C" NOT NULL,
    unmatched text COLLATE "C",
    fate text COLLATE "C",
    published_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    body text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX messages_by_fate_position
    ON messages (fate, position) WHERE fate IS NOT NULL;
CREATE INDEX messages_by_topic_position
    ON messages (topic, position) WHERE topic IS NOT NULL;
CREATE INDEX messages_by_unmatched
    ON messages (unmatched) WHERE unmatched IS NOT NULL;
ALTER TABLE instances ADD COLUMN end_hour bigint;
-- Only the last day is ever asked for, so older rows are not written again.
UPDATE instances SET end_hour = updated_at / 3600000000
    WHERE status NOT IN ('active', 'active_with_errors')
    AND updated_at > (SELECT max(updated_at) FROM instances) - 86400000000;
CREATE INDEX instances_by_end_hour_status
    ON instances (end_hour, status) WHERE end_hour IS NOT NULL;
INSERT INTO schema_versions VALUES (2);
