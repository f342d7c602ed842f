-- States and jobs have format 2. The version keeps earlier releases from misreading them.

ALTER TABLE ${prefix}human_tasks ADD COLUMN assignee $text;
CREATE INDEX ${index_prefix}human_tasks_by_assignee_position
    ON ${prefix}human_tasks (assignee, position) WHERE assignee IS NOT NULL;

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
