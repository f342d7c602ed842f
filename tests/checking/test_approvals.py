import pytest

from support.xml_tasks import tag, task

INPUTS = (
    tag("input", name="by", type="string"),
    tag("input", name="number", type="integer"),
    tag("input", name="deputy", type="string", default="{{ null }}"),
)


@pytest.mark.parametrize("attribute", ["role", "assignee", "exclude"])
@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ bye }}", "did you mean 'by'?"),
        ("{{ number }}", "does not fit"),
        ("{{ [by, number] }}", "not fit"),
        ("{{ deputy }}", "may not fit"),
        ("user:{{ deputy }}", "deputy may be null, which cannot be part of a name"),
    ],
)
def test_a_template_that_may_name_nobody_is_found(findings, attribute, template, said):
    [found] = findings(*INPUTS, task("human", "ask", **{attribute: template}), strict=True)
    assert said in found


def test_the_actor_is_known_where_a_completion_needs_one(findings):
    second = task("human", "second", assignee="user:{{ number }}", exclude="{{ [by, first_actor] }}")
    assert findings(*INPUTS, task("human", "first", exclude="{{ by }}"), second, strict=True) == []
    [found] = findings(*INPUTS, task("human", "first"), second, strict=True)
    assert "may not fit exclude" in found
