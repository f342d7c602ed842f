"""Reading a state that is stored in parts."""

import pytest

from wfcore_adapters.engine.runtime import commit

WAITS = [f'<task type="wait" id="w{number}" signal="go"/>' for number in range(3)]
LARGE = {"text": "x" * 20_000}


@pytest.mark.timeout(30)
def test_a_reader_does_not_wait_for_the_hosts_transaction(make, host):
    engine = make(*WAITS)
    started = engine.start("w", LARGE)
    engine.signal(started, "go", connection=host)
    assert make().instance(started).tasks == {"w0": "waiting"}
    host.commit()
    assert make().instance(started).tasks == {"w1": "waiting"}


def test_a_commit_between_head_and_parts_gives_no_mixed_state(make, monkeypatch):
    writer, reader = make(*WAITS), make()
    started = writer.start("w", LARGE)
    pending, has_parts = [lambda: writer.signal(started, "go", "first")], commit.has_parts

    def overtaken(head):
        if pending:
            pending.pop()()
        return has_parts(head)

    monkeypatch.setattr(commit, "has_parts", overtaken)
    seen = reader.instance(started)
    assert (seen.tasks, seen.context.get("w0_payload")) in (
        ({"w0": "waiting"}, None),
        ({"w1": "waiting"}, "first"),
    )
    # What the reader has cached is fit to step on.
    reader.signal(started, "go", "second")
    assert writer.instance(started).context == LARGE | {"w0_payload": "first", "w1_payload": "second"}
    assert writer.instance(started).tasks == {"w2": "waiting"}


def test_two_engines_take_turns_at_a_list_that_grows_and_shrinks(make):
    change = "{{ rows + range(rows | length, (rows | length) + 100) if hold_payload else rows[:-150] }}"
    body = '<task type="wait" id="hold" signal="go"/>'
    body += f'<task type="set_var" id="change"><var name="rows">{change}</var></task>'
    engines = make(f'<task type="while" id="loop" test="true">{body}</task>'), make()
    started, length = engines[0].start("w", {"rows": list(range(3000))}), 3000
    for turn, grows in enumerate([True, True, False, True, False, False, True, True, True]):
        engines[turn % 2].signal(started, "go", grows)
        length += 100 if grows else -150
        assert engines[turn // 3 % 2].instance(started).context["rows"] == list(range(length))
    assert make().instance(started).context["rows"] == list(range(length))
