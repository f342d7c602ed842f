"""Commands do what they report, and lose no text. On both databases."""

import html
import re
from decimal import Decimal
from hashlib import sha256

import pytest

from wfcore import Refused, WfcoreError
from wfcore_adapters.console import User, create_app

PRICES = b"""<workflow id="prices"><review owner="fulfilment"/>
  <task type="for_each" id="each" items="offer.articles" as="article">
    <task type="fail" id="check" when="article.price &lt;= 0"><review state="Listed" target_id="A-1"/></task>
  </task>
</workflow>"""
VERIFIED = b"""<workflow id="verified"><review owner="fulfilment"/>
  <task type="call" id="book" handler="book"><param name="warehouse">silent</param>
    <verify test="false">
      <task type="call" id="look" handler="book"><param name="warehouse">nowhere</param></task>
    </verify>
  </task>
</workflow>"""


@pytest.fixture
def store_url(db_url):
    return db_url


@pytest.fixture
def priced(engine):
    engine.deploy(PRICES)
    engine.start("prices", {"offer": {"articles": [{"price": 0}], "shop": "north"}})
    return engine.reviews.list()[0]


def text(page):
    return " ".join(html.unescape(re.sub("<.*?>", "", page.text, flags=re.DOTALL)).split())


def group(engine, person):
    page = person.get(f"/disturbances/{engine.reviews.disturbances()[0].id}")
    return page, re.findall(r'name="entry" value="(.*?)"', page.text)


def test_a_report_is_shown_once_to_its_owner_and_never_by_the_address(ann, failed):
    address = f"/reviews/{failed().id}"
    assert "Released." not in ann.get(f"{address}?done=release").text
    assert ann.post(address, command="claim", revision=1).location == address
    ann.client.set_cookie("who", "bob")
    assert 'role="status"' not in ann.get(address).text
    ann.client.set_cookie("who", "ann")
    assert ["You hold this" in ann.get(each).text for each in ("/", address, address)] == [False, True, False]
    ann.client.set_cookie("wfcore_console_report", "damaged")
    assert ann.get(address).status_code == 200


def test_a_release_that_has_failed_again_is_no_success(engine, ann, failed):
    address = f"/reviews/{failed().id}"
    ann.post(address, command="release", revision=1)
    engine.run_due()
    page = ann.get(address)
    assert ("It failed again after you released it" in text(page), "banner good" in page.text) == (
        True,
        False,
    )
    assert "Failed again" in ann.get("/").text
    page, choices = group(engine, ann)
    sent = ann.post(page.request.path, command="release", entry=choices)
    engine.run_due()
    page = ann.get(sent.location)
    assert ("Failed again after a release" in page.text, "banner good" in page.text) == (True, False)


def test_a_refusal_names_the_colleague_and_keeps_all_but_secrets(engine, ann, person, failed):
    entry = failed()
    page = ann.get(f"/reviews/{entry.id}")
    typed = {"changes": {"warehouse": "W-42", "pin": "new-pin"}, "name": "pin", "value": "other-pin"}
    engine.reviews.note(entry.id, "Wait", actor="user:bob")
    pages = {"note by user:bob": ann.send(page, "release", **typed)}
    engine.reviews.handover(entry.id, actor="user:bob", role="lead")
    pages["user:bob handed this entry over to Lead"] = ann.send(page, "release", **typed)
    engine.reviews.handover(entry.id, actor="user:lea", role="fulfilment")
    engine.reviews.confirm(entry.id, "Seen", actor="user:bob")
    pages["confirmed by user:bob"] = ann.send(page, "release", **typed)
    for reason, refused in pages.items():
        assert (reason in refused.text, "W-42" in refused.text, "-pin" in refused.text) == (True, True, False)


def test_a_role_is_chosen_from_the_known_and_an_operator_can_reassign(engine, ann, olga, failed):
    entry = failed("order:7")
    address = f"/reviews/{entry.id}"
    assert '<option value="lead">Lead</option>' in ann.get(address).text
    assert ann.send(ann.get(address), "handover", role="Lead").status_code == 422
    with pytest.raises(Refused, match="it is written 'lead'"):
        engine.reviews.handover(entry.id, actor="user:ann", role="Lead")
    engine.reviews.handover(entry.id, "user:gone", actor="user:ann", role="dissolved")
    assert list(olga.forms(olga.get(address)).by_command) == ["handover"]
    assert '<option value="user:gone">' in olga.get(address).text
    assert (
        "order:7 is now with Fulfilment" in olga.send(olga.get(address), "handover", role="fulfilment").text
    )
    assert "order:7" in ann.get("/").text


def test_with_the_hosts_people_work_goes_only_to_those_who_can_do_it(engine, ann, failed, grant):
    people = [User("user:ann", ["fulfilment"]), User("user:cem", ["fulfilment"]), User("user:lea", ["lead"])]
    ann.client.application = create_app(engine, authenticate=lambda _: people[0], people=lambda: people)
    for address, command in ((f"/reviews/{failed().id}", "handover"), (f"/tasks/{grant.id}", "delegate")):
        page = ann.get(address)
        assert '<option value="user:cem">' in page.text
        assert "nobody called" in ann.send(page, command, to="user:cme").text
        assert "does not have the role" in ann.send(page, command, to="user:lea").text
        assert "is now with user:cem" in ann.send(page, command, to="user:cem").text


def test_a_group_correction_reaches_a_nested_value_or_is_refused(engine, ann, failed):
    entries = [failed(address={"city": "Kiel", "lines": [street]}) for street in "AB"]
    page, choices = group(engine, ann)
    for name in ("city", "address › town"):
        refused = ann.send(page, "release", entry=choices, name=name, value="Bonn")
        assert (refused.status_code, 'value="Bonn" aria-invalid' in refused.text) == (422, True)
    with pytest.raises(Refused, match="would be a new variable"):
        engine.reviews.release(entries[0].id, actor="user:ann", set={"address › city": "Bonn"})
    ann.send(page, "release", entry=choices[0], name="address › city", value="Bonn")
    ann.send(page, "release", entry=choices[1], name="address › lines › 1", value="C")
    assert [engine.instance(each.instance_id).context["address"] for each in entries] == [
        {"city": "Bonn", "lines": ["A"]},
        {"city": "Kiel", "lines": ["C"]},
    ]


def test_an_items_price_is_corrected_in_the_item_and_may_get_a_fraction(engine, ann, priced):
    page = ann.get(f"/reviews/{priced.id}")
    assert set(ann.forms(page).names) == {"offer › shop", "article › price", "each_index"}
    with pytest.raises(Refused, match="so correct article"):
        engine.reviews.release(priced.id, actor="user:ann", set={"offer": {"articles": [{"price": 4}]}})
    assert "can be read in two ways" in ann.send(page, "release", {"article › price": "1.000"}).text
    ann.send(page, "release", {"article › price": "4.25", "offer › shop": "south"})
    entry = engine.reviews.get(priced.id)
    assert (entry.resolution, entry.log[1].details["set"]["article"]["new"]) == (
        "succeeded",
        {"price": Decimal("4.25")},
    )
    assert engine.instance(entry.instance_id).context["offer"] == {
        "articles": [{"price": 0}],
        "shop": "south",
    }


def test_what_a_clerk_noted_outlives_the_next_failure(engine, priced):
    engine.reviews.note(priced.id, actor="user:ann", target_id="ERP-7", state="Asked the supplier")
    entry = engine.reviews.release(priced.id, actor="user:ann")
    assert (entry.failed_again, entry.target_id, entry.state) == (True, "ERP-7", "Asked the supplier")


def test_a_space_is_no_check(engine, ann, failed):
    entry = failed(warehouse="silent")
    page = ann.send(ann.get(f"/reviews/{entry.id}"), "confirm", note=" ")
    assert (page.status_code, page.text.count("aria-invalid")) == (422, 1)
    with pytest.raises(Refused, match="blank"):
        engine.reviews.confirm(entry.id, " ", actor="user:ann")


def test_the_report_of_a_full_last_page_fits_a_proxy_and_leads_to_what_remains(engine, ann):
    engine.deploy(PRICES)
    refs = [sha256(bytes(n)).hexdigest() for n in range(400)]
    engine.start_many("prices", [{"offer": {"articles": [{"price": 0}]}}] * 400, refs=refs)
    last = html.unescape(re.search(r'rel="next" href="(.*?)"', group(engine, ann)[0].text)[1])
    choices = re.findall(r'name="entry" value="(.*?)"', ann.get(last).text)
    sent = ann.post(last, command="release", entry=choices, name="article.price", value="1", type="")
    assert len(str(sent.headers)) < 3500
    shown = text(ann.get(sent.location, follow_redirects=True))
    assert re.search(r"200 cases released: \w{64}, .* and \d+ more", shown)
    assert "200 cases to decide." in shown


def test_a_group_is_settled_by_a_result_for_each_attempt_seen(engine, ann, failed):
    entries = [failed(f"order:{n}", warehouse="silent") for n in range(4)]
    page, _ = group(engine, ann)
    engine.reviews.release(entries[2].id, actor="user:ann", checked=True, note="Looked")
    engine.run_due()
    results = {
        f"1:{each.id}": result for each, result in zip(entries, ("effect", "none", "none", ""), strict=True)
    }
    assert ann.send(page, "settle", note=" ", **results).status_code == 422
    shown = text(ann.send(page, "settle", note="Statement 12", **results))
    assert "2 cases settled: order:0, order:1 1 case not settled. The entry has changed meanwhile" in shown
    assert [engine.reviews.get(each.id).status for each in entries] == [
        "closed",
        "released",
        "in_review",
        "new",
    ]


def test_a_group_can_be_checked_again_by_its_workflow(engine, ann):
    engine.deploy(VERIFIED)
    instance_id = engine.start("verified", ref="order:1")
    engine.run_due()
    assert "1 case sent to be checked again: order:1" in text(ann.send(group(engine, ann)[0], "verify"))
    assert any("to be checked again first" in each.message for each in engine.history(instance_id))


def test_clerks_find_their_open_and_closed_entries(engine, ann, person, failed):
    closed = engine.reviews.discard(failed("order:1037").id, "A slip", actor="user:ann")
    failed("order:1038")
    failed("return:1037")

    def statuses(who, search):
        return re.findall(r'class="badge (new|closed)"', who.get("/", query_string={"search": search}).text)

    for search in ("1037", "#1037"):
        assert statuses(ann, search) == ["new", "closed"]
    assert statuses(ann, closed.instance_id) == statuses(ann, "Order:1037") == ["closed"]
    assert statuses(person("lea"), "1037") == statuses(ann, "\0") == []


def test_an_answer_is_being_checked_and_comes_back_with_its_values(engine, ann, person, grant):
    bob, address = person("bob"), f"/tasks/{grant.id}"
    bobs = bob.get(address)
    typed = {
        "field:amount_granted": "150.00",
        "field:comment": "See tan-4711",
        "secret:field:tan": "tan-4711",
    }
    page = ann.send(ann.get(address), "complete", outcome="approve", **typed)
    assert ("Your answer is being checked" in page.text, "banner good" in page.text) == (True, False)
    assert not ann.forms(page).by_command
    late = bob.send(bobs, "complete", outcome="reject", **{"field:comment": "Too dear"})
    assert ("user:ann has answered already" in late.text, "Too dear" in late.text) == (True, True)
    engine.run_due()
    page = ann.get(address)
    assert "Your answer was not accepted. That is over the budget" in text(page)
    assert ["field:amount_granted", "150.00"] in ann.forms(page).by_command["complete"]
    assert ["field:amount_granted", ""] in bob.forms(bob.get(address)).by_command["complete"]
    assert "tan-4711" not in page.text + repr(engine.tasks.get(grant.id))


def test_a_colleagues_earlier_answer_is_named_to_the_tasks_role_alone(engine, ann, person, grant):
    page = ann.get(f"/tasks/{grant.id}")
    engine.tasks.complete(grant.id, "reject", actor="user:bob")
    engine.run_due()
    late = ann.send(
        page, "complete", outcome="approve", **{"field:comment": "Fine by me", "secret:field:tan": "tan-4711"}
    )
    assert "Completed with reject, by user:bob" in late.text
    assert (late.status_code, "Fine by me" in late.text, "tan-4711" in late.text) == (409, True, False)
    assert "user:bob" not in person("lea").get(late.request.full_path).text


@pytest.mark.parametrize(
    ("amount", "problem"), [("", "is required"), ("1.000", "can be read in two ways"), ("1,5", "must be")]
)
def test_a_wrong_field_is_marked_by_its_label(ann, grant, amount, problem):
    page = ann.send(
        ann.get(f"/tasks/{grant.id}"), "complete", outcome="approve", **{"field:amount_granted": amount}
    )
    assert f"“Amount granted” {problem}" in page.text
    assert re.findall(r'name="(\S*)"[^>]*aria-invalid', page.text) == ["field:amount_granted"]


def test_only_the_outcomes_that_need_a_field_demand_it(engine, ann, grant):
    with pytest.raises(Refused, match="amount_granted is required"):
        engine.tasks.complete(grant.id, "approve")
    ann.send(ann.get(f"/tasks/{grant.id}"), "complete", outcome="reject")
    engine.run_due()
    assert engine.instance(grant.instance_id).context["approval_outcome"] == "reject"
    with pytest.raises(WfcoreError, match="no outcome 'aprove'"):
        engine.deploy(engine.definition("grant").source.replace(b'for="approve"', b'for="aprove"'))


def test_closed_entries_have_a_list_of_the_visitors_roles_newest_first(engine, person, failed, monkeypatch):
    monkeypatch.setattr("wfcore_adapters.console.pages.queue.PAGE_SIZE", 2)
    monkeypatch.setattr("wfcore_adapters.console.pages.queue._MOST_READS", 2)
    for number in range(8):
        entry = failed(f"order:{number}")
        if number > 2:
            engine.reviews.handover(entry.id, role="lead", actor="user:ann")
        engine.reviews.discard(entry.id, "A test", actor="user:lea")
    failed("order:9")

    def pages_of(name):
        address = "/?view=closed"
        while address:
            text = person(name).get(address).text
            yield "".join(re.findall(r">order:(\d)<", text)) or re.findall("<h2>(.*?)<", text)[-1]
            address = "".join(re.findall('rel="next" href="(.*?)"', text)).replace("&amp;", "&")

    assert list(pages_of("ann")) == ["None of yours on this page", "2", "10"]
    assert list(pages_of("vic")) == ["76", "54", "32", "10"]
