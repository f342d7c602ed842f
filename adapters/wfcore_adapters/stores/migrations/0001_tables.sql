-- Tables that may hold long rows are not marked as narrow: in such a table SQLite reads a whole row
-- to compare its key.
--
-- A fenced condition is always true. It keeps PostgreSQL from taking that index for look-ups by key,
-- which it does for a table that was empty when it was last analysed.

CREATE TABLE ${prefix}definitions (
    version $text NOT NULL,
    workflow $text NOT NULL,
    source $text NOT NULL,
    PRIMARY KEY (version)
);

CREATE TABLE ${prefix}workflows (
    id $text NOT NULL,
    version $text NOT NULL,
    deployed_at bigint NOT NULL,
    PRIMARY KEY (id)
) $narrow;

CREATE TABLE ${prefix}instances (
    id $text NOT NULL,
    workflow $text NOT NULL,
    version $text NOT NULL,
    ref $text,
    status $text NOT NULL,
    wake_at bigint,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    revision bigint NOT NULL,
    origin $text NOT NULL,
    head $text NOT NULL,
    PRIMARY KEY (id)
) $busy;
CREATE INDEX ${index_prefix}instances_by_wake_at
    ON ${prefix}instances (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX ${index_prefix}instances_by_ref_id
    ON ${prefix}instances (ref, id) WHERE ref IS NOT NULL;
CREATE INDEX ${index_prefix}instances_by_status_id
    ON ${prefix}instances (status, id) $fence WHERE status IS NOT NULL;
CREATE INDEX ${index_prefix}instances_by_workflow_id
    ON ${prefix}instances (workflow, id) $fence WHERE workflow IS NOT NULL;
CREATE INDEX ${index_prefix}instances_by_workflow_status_id
    ON ${prefix}instances (workflow, status, id) $fence WHERE workflow IS NOT NULL AND status IS NOT NULL;

CREATE TABLE ${prefix}parts (
    instance_id $text NOT NULL,
    name $text NOT NULL,
    revision bigint NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (instance_id, name)
);
CREATE INDEX ${index_prefix}parts_by_instance_id_revision
    ON ${prefix}parts (instance_id, revision) $fence WHERE revision IS NOT NULL;

CREATE TABLE ${prefix}history (
    instance_id $text NOT NULL,
    revision bigint NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (instance_id, revision)
) $narrow;

CREATE TABLE ${prefix}start_keys (
    key $text NOT NULL,
    instance_id $text NOT NULL,
    PRIMARY KEY (key)
) $narrow;
CREATE INDEX ${index_prefix}start_keys_by_instance_id
    ON ${prefix}start_keys (instance_id);

CREATE TABLE ${prefix}labels (
    label $text NOT NULL,
    instance_id $text NOT NULL,
    PRIMARY KEY (label, instance_id)
) $narrow;
CREATE INDEX ${index_prefix}labels_by_instance_id
    ON ${prefix}labels (instance_id);

CREATE TABLE ${prefix}jobs (
    instance_id $text NOT NULL,
    slot $text NOT NULL,
    lane $text,
    ready_at bigint NOT NULL,
    worker $text,
    queue $text,
    body $text NOT NULL,
    id $text NOT NULL,
    PRIMARY KEY (instance_id, slot)
) $busy;
CREATE INDEX ${index_prefix}jobs_by_lane_ready_at
    ON ${prefix}jobs (lane, ready_at) WHERE lane IS NOT NULL;
CREATE INDEX ${index_prefix}jobs_by_worker_queue
    ON ${prefix}jobs (worker, queue) WHERE worker IS NOT NULL;

CREATE TABLE ${prefix}workers (
    id $text NOT NULL,
    seen_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    round bigint NOT NULL,
    kind $text NOT NULL,
    PRIMARY KEY (id)
) $narrow;

CREATE TABLE ${prefix}queues (
    name $text NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (name)
);

CREATE TABLE ${prefix}entries (
    id $text NOT NULL,
    instance_id $text NOT NULL,
    task $text NOT NULL,
    status $text NOT NULL,
    position $text NOT NULL,
    open_position $text,
    disturbance $text,
    owner $text,
    deputy $text,
    assignee $text,
    overdue bigint,
    due_at bigint,
    body $text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ${index_prefix}entries_by_instance_id_task
    ON ${prefix}entries (instance_id, task);
CREATE INDEX ${index_prefix}entries_by_position
    ON ${prefix}entries (position);
CREATE INDEX ${index_prefix}entries_by_status_position
    ON ${prefix}entries (status, position);
CREATE INDEX ${index_prefix}entries_by_open_position
    ON ${prefix}entries (open_position) WHERE open_position IS NOT NULL;
CREATE INDEX ${index_prefix}entries_by_disturbance_position
    ON ${prefix}entries (disturbance, position) WHERE disturbance IS NOT NULL;
CREATE INDEX ${index_prefix}entries_by_owner_position
    ON ${prefix}entries (owner, position) WHERE owner IS NOT NULL;
CREATE INDEX ${index_prefix}entries_by_deputy_position
    ON ${prefix}entries (deputy, position) WHERE deputy IS NOT NULL;
CREATE INDEX ${index_prefix}entries_by_assignee_position
    ON ${prefix}entries (assignee, position) WHERE assignee IS NOT NULL;
CREATE INDEX ${index_prefix}entries_by_overdue_position
    ON ${prefix}entries (overdue, position) WHERE overdue IS NOT NULL;
CREATE INDEX ${index_prefix}entries_by_due_at
    ON ${prefix}entries (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE ${prefix}human_tasks (
    id $text NOT NULL,
    instance_id $text NOT NULL,
    role $text NOT NULL,
    position $text NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ${index_prefix}human_tasks_by_instance_id
    ON ${prefix}human_tasks (instance_id);
CREATE INDEX ${index_prefix}human_tasks_by_position
    ON ${prefix}human_tasks (position);
CREATE INDEX ${index_prefix}human_tasks_by_role_position
    ON ${prefix}human_tasks (role, position);

CREATE TABLE ${prefix}timers (
    workflow $text NOT NULL,
    due_at bigint,
    body $text NOT NULL,
    PRIMARY KEY (workflow)
);

CREATE TABLE ${prefix}subscriptions (
    kind $text NOT NULL,
    PRIMARY KEY (kind)
) $narrow;

CREATE TABLE ${prefix}dead_letters (
    id $text NOT NULL,
    instance_id $text NOT NULL,
    created_at bigint NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ${index_prefix}dead_letters_by_instance_id
    ON ${prefix}dead_letters (instance_id);
