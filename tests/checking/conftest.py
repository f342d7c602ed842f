import pytest

import wfcore
from support.xml_tasks import workflow
from wfcore_adapters.performers.handlers.handler import Handler


@pytest.fixture
def findings():
    """The messages for a workflow of this content, each after `problem: ` or `warning: `."""

    def find(*content, handlers=(), workflows=(), queues=(), **attributes):
        host = wfcore.Host(
            handlers={each.__name__: Handler(each.__name__, each).signature for each in handlers},
            workflows={each.id: each for each in (wfcore.parse(source).unwrap() for source in workflows)},
            queues=queues,
        )
        found = wfcore.check(wfcore.parse(workflow(*content, **attributes)).unwrap(), host)
        return [f"problem: {each.message}" for each in found.problems] + [
            f"warning: {each.message}" for each in found.warnings
        ]

    return find
