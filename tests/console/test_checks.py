import pytest

from support.xml_tasks import call, params, set_var, tag, task, workflow

BOOK = tag("review", owner="fulfilment") + call("book", params(warehouse="silent"))
DATES = tag("field", name="day", type="date", required=True) + tag("field", name="at", type="datetime")


@pytest.fixture
def doubtful(engine):
    """An entry for an unknown outcome, with a later task that reads these outputs."""

    def start(*names):
        engine.deploy(workflow(BOOK, set_var("keep", kept=f"{{{{ [{', '.join(names)}] }}}}")))
        engine.start("flow")
        engine.run_due()
        return engine.reviews.list()[0]

    return start


@pytest.mark.parametrize("names", [["number"], ["a", "b", "c", "d"]])
def test_the_confirm_form_has_a_row_for_each_needed_output(engine, ann, doubtful, names):
    entry = doubtful(*names)
    page = ann.get(f"/reviews/{entry.id}")
    rows = [value for name, value in ann.forms(page).by_command["confirm"] if name == "name"]
    assert sorted(filter(None, rows)) == names
    ann.send(page, "confirm", note="seen", value=[name.upper() for name in rows])
    assert engine.instance(entry.instance_id).context["kept"] == [name.upper() for name in names]


def test_a_needed_output_that_is_left_empty_is_asked_for_again(engine, ann, doubtful):
    entry = doubtful("number")
    page = ann.send(ann.get(f"/reviews/{entry.id}"), "confirm", note="seen")
    assert "A later step needs “number”" in page.text
    assert page.text.count('aria-invalid="true"') == 1
    assert engine.reviews.get(entry.id).is_open


@pytest.mark.parametrize("kind", ["string", "decimal"])
def test_null_stands_for_an_output_that_is_not_known(engine, ann, doubtful, kind):
    entry = doubtful("number")
    ann.send(ann.get(f"/reviews/{entry.id}"), "confirm", note="seen", value="null", type=kind)
    assert engine.instance(entry.instance_id).context["kept"] == [None]


def test_date_fields_show_their_form_and_are_converted(engine, person):
    engine.deploy(workflow(task("human", "plan", tag("title", "When?"), DATES, role="lead")))
    started, lea = engine.start("flow"), person("lea")
    page = lea.get(f"/tasks/{engine.tasks.list()[0].id}")
    assert "A date, such as 2030-01-07" in page.text
    refused = lea.send(page, "complete", **{"field:day": "7.1.2030", "field:at": "2030-01-07T09:00"})
    assert all(
        text in refused.text for text in ("“Day” must be a date", "“At” must be a time", 'value="7.1.2030"')
    )
    lea.send(refused, "complete", **{"field:day": "2030-01-07", "field:at": "2030-01-07T09:00+01:00"})
    assert engine.instance(started).context["plan_data"] == {
        "day": "2030-01-07",
        "at": "2030-01-07T08:00:00Z",
    }
