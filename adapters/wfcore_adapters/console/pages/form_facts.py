"""What the forms for an entry, alone or in a group, need to know of its task."""

from typing import NamedTuple

from wfcore.hosting import Temporaries
from wfcore.review import ReviewEntry
from wfcore.values import Variables
from wfcore.values.masking import MASK
from wfcore_adapters.console.pages.common import engine
from wfcore_adapters.console.values import excerpt


class FormFacts(NamedTuple):
    variables: Variables
    """Those worth correcting, masked."""
    secret_names: list[str]
    has_secret_outputs: bool
    can_verify: bool


UNREADABLE = FormFacts({}, ["*"], has_secret_outputs=True, can_verify=False)


def form_facts(entry: ReviewEntry) -> FormFacts:
    """Raises `StoreError` for a dead letter's entry."""
    variables = engine().reviews.variables(entry.id, loop_lists=False)
    definition = engine().instance(entry.instance_id).definition
    hidden = {name for name, value in variables.items() if value == MASK}
    hidden |= {str(leaf.path[0]) for leaf in excerpt(variables).leaves if leaf.masked}
    task = definition.tasks.get(entry.task_id)
    return FormFacts(
        Temporaries(definition).left_out_of(variables, task),
        sorted(hidden | definition.sensitive),
        has_secret_outputs=task is None or task.sensitive,
        can_verify=task is not None and any(body.slot == "verify" for body in task.bodies()),
    )
