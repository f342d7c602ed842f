from wfcore_adapters import Postpone, Step

LONG = b"""<workflow id="long">
  <input name="pin" sensitive="true" default="s3cret-pin"/>
  <task type="call" id="load" handler="load"/>
  <on_cancel><task type="wait" id="tidy" for="1h"/></on_cancel>
</workflow>"""


def test_an_instance_shows_its_progress_and_that_it_is_being_cancelled(engine, person):
    @engine.handler("load")
    def load(step: Step):
        step.heartbeat({"at": "<row 7> with s3cret-pin"})
        raise Postpone

    engine.deploy(LONG)
    instance_id, olga = engine.start("long"), person("olga")
    engine.run_due()
    page = olga.get(f"/instances/{instance_id}")
    assert "&lt;row 7&gt; with ***" in page.text
    assert "Being cancelled" not in page.text
    page = olga.send(page, "cancel", note="enough")
    assert "Being cancelled" in page.text
    assert set(olga.forms(page).by_command) == set()
