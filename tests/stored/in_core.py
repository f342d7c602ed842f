"""Running a stored state to its end, with the core alone."""

import wfcore
from stored.fixtures import OPENED, result_of
from wfcore.effects import task_of
from wfcore.hosting import child_outcome


def load(stored, name):
    record = stored.states[name]
    source = stored.flows[record["workflow"]].encode()
    return wfcore.parse(source).unwrap(), wfcore.loads(record["text"]).unwrap()


def success(action_id, task):
    result = result_of(task)
    return wfcore.Succeeded(action_id, result if isinstance(result, dict) else {f"{task}_result": result})


def first_events(record, case):
    for action in record["actions"]:
        if action["begun"]:
            yield wfcore.Lost(action["id"], "worker_lost")
        else:
            yield success(action["id"], task_of(action["task"]))
    for entry in record["entries"]:
        yield (
            wfcore.Confirm(entry, note="Seen")
            if case.confirmed
            else wfcore.Release(entry, case.correction or {})
        )
    if case.answer:
        yield wfcore.Complete(record["human_tasks"][0], *case.answer, actor="user:3")
    for signal in case.signals:
        yield wfcore.Signal(*signal)


def finish(stored, name):
    """The last state, and the actions that were asked for on the way. Looks at a child are not among them."""
    definition, state = load(stored, name)
    record, case = stored.states[name], stored.cases[name]
    now, events, actions = OPENED, list(first_events(record, case)), []
    listeners, messages = list(record.get("listeners", ())), [*case.kept, *case.published]
    children = {}
    for other, its_record in stored.states.items():
        parent_id, _, action_id = its_record.get("wakes", "").partition(".")
        if parent_id == state.id:
            child, _ = finish(stored, other)
            children[child.id] = load(stored, other)[0], child
            events.append(wfcore.Wake(action_id))
    while not state.status.finished:
        if listeners and messages and not events:
            events = [wfcore.Deliver(listeners.pop(0), now, messages.pop(0))]
        now = now if events else max(now, state.resume_at)
        transition = wfcore.step(definition, state, now, events)
        assert not transition.refused
        state, events = transition.state, []
        for effect in transition.effects:
            if isinstance(effect, wfcore.StartWorkflow) and effect.wait:
                events.append(child_outcome(effect, *children[effect.child], in_doubt=False))
            elif isinstance(effect, wfcore.Action):
                actions.append(effect)
                events.append(success(effect.id, effect.task))
            elif isinstance(effect, wfcore.Listen):
                listeners.append(effect.id)
            elif isinstance(effect, wfcore.CreateReviewEntry):
                assert effect.cause.code == ("restored" if state.held else "worker_lost")
                events.append(wfcore.Confirm(effect.id, note="Seen"))
    return state, actions
