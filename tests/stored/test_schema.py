import re

import pytest

from stored.making import schema_text


def without_comments(statements):
    return [" ".join(re.sub("--.*", "", statement).split()) for statement in statements]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_schema_changes_only_by_a_new_migration(stored, kind):
    """A stored schema ends by noting its version, so only a later migration can add to it."""
    then, today = without_comments(stored.schema(kind)), without_comments(schema_text(kind).split(";\n"))
    assert today[: len(then)] == then, f"{stored} has another schema: put the change into a new migration"
