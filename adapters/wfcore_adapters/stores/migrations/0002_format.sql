-- States and jobs have format 2. The version keeps earlier releases from misreading them.

ALTER TABLE ${prefix}human_tasks ADD COLUMN assignee $text;
CREATE INDEX ${index_prefix}human_tasks_by_assignee_position
    ON ${prefix}human_tasks (assignee, position) WHERE assignee IS NOT NULL;

ALTER TABLE ${prefix}jobs ADD COLUMN queue_key $text;
ALTER TABLE ${prefix}jobs ADD COLUMN line $text;
CREATE INDEX ${index_prefix}jobs_by_line_ready_at
    ON ${prefix}jobs (line, ready_at) WHERE line IS NOT NULL;

CREATE TABLE ${prefix}queue_keys (
    id $text NOT NULL,
    queue $text NOT NULL,
    queue_key $text NOT NULL,
    expires_at bigint,
    body $text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ${index_prefix}queue_keys_by_queue_expires_at
    ON ${prefix}queue_keys (queue, expires_at);

CREATE TABLE ${prefix}tickets (
    line $text NOT NULL,
    position $text NOT NULL,
    lane $text NOT NULL,
    queue_key $text NOT NULL,
    opens_at bigint NOT NULL,
    PRIMARY KEY (line, position)
) $narrow;
CREATE INDEX ${index_prefix}tickets_by_lane_position
    ON ${prefix}tickets (lane, position);

CREATE TABLE ${prefix}listeners (
    instance_id $text NOT NULL,
    id $text NOT NULL,
    topic $text NOT NULL,
    position $text NOT NULL,
    unmatched $text,
    since bigint NOT NULL,
    due_at bigint,
    refused $text NOT NULL,
    PRIMARY KEY (instance_id, id)
) $narrow;
CREATE INDEX ${index_prefix}listeners_by_topic_position
    ON ${prefix}listeners (topic, position);
CREATE INDEX ${index_prefix}listeners_by_unmatched
    ON ${prefix}listeners (unmatched) WHERE unmatched IS NOT NULL;

CREATE TABLE ${prefix}messages (
    id $text NOT NULL,
    topic $text,
    position $text NOT NULL,
    unmatched $text,
    fate $text,
    published_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    body $text NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ${index_prefix}messages_by_fate_position
    ON ${prefix}messages (fate, position) WHERE fate IS NOT NULL;
CREATE INDEX ${index_prefix}messages_by_topic_position
    ON ${prefix}messages (topic, position) WHERE topic IS NOT NULL;
CREATE INDEX ${index_prefix}messages_by_unmatched
    ON ${prefix}messages (unmatched) WHERE unmatched IS NOT NULL;

ALTER TABLE ${prefix}instances ADD COLUMN end_hour bigint;
-- Only the last day is ever asked for, so older rows are not written again.
UPDATE ${prefix}instances SET end_hour = updated_at / 3600000000
    WHERE status NOT IN ('active', 'active_with_errors')
    AND updated_at > (SELECT max(updated_at) FROM ${prefix}instances) - 86400000000;
CREATE INDEX ${index_prefix}instances_by_end_hour_status
    ON ${prefix}instances (end_hour, status) WHERE end_hour IS NOT NULL;
