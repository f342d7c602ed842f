"""Working a stored database to its end."""


def find(engine, name):
    [found] = engine.instances(workflow="timer") if name == "timer" else engine.instances(ref=f"case:{name}")
    return found


def check_fields(record, **expected):
    assert {name: getattr(record, name) for name in expected} == expected


def close_overdue_entries(engine):
    """Format 1 has one that comes up again every two seconds, and `advance` would visit each of those."""
    for entry in engine.reviews.list(overdue=True):
        engine.reviews.confirm(entry.id, "Seen", actor="user:3")


def settle_entries(engine, stored):
    for entry in engine.reviews.list():
        if entry.unknown:
            engine.reviews.confirm(entry.id, "Seen", actor="user:3")
        elif entry.status != "released":
            name = entry.ref.removeprefix("case:") if entry.ref else entry.workflow
            engine.reviews.release(entry.id, actor="user:3", set=stored.cases[name].correction)


def finish(engine, stored):
    close_overdue_entries(engine)
    for name, case in stored.cases.items():
        instance_id = find(engine, name).id
        for signal, payload, signal_id in case.signals:
            engine.signal(instance_id, signal, payload, id=signal_id)
        for payload in case.published:
            engine.publish("paid", name, payload)
        if case.answer:
            [task] = engine.tasks.list(instance_id=instance_id)
            engine.tasks.complete(task.id, *case.answer, actor="user:3")
    engine.queues.resume("erp")
    engine.queues.resume("erp", key="acme")
    for letter in engine.dead_letters.list():
        engine.dead_letters.requeue(letter.id)
    engine.advance("1m")  # The lease of the worker that is gone runs out.
    settle_entries(engine, stored)
    engine.advance("3h")
