-- States and jobs have format 2. The version keeps earlier releases from misreading them.

ALTER TABLE ${prefix}human_tasks ADD COLUMN assignee $text;
CREATE INDEX ${index_prefix}human_tasks_by_assignee_position
    ON ${prefix}human_tasks (assignee, position) WHERE assignee IS NOT NULL;
