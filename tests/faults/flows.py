"""Random workflows with queues, cron times and a second version, each parsed once for many seeds."""

import random
from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree

import wfcore
from support.random_workflows import AWAITED, CHILD, QUEUE_KEYS, ActionFacts, RandomWorkflow, random_workflow
from support.xml_tasks import call, set_var, tag, task, wait, workflow

QUEUES = {"narrow": {"concurrency": 1}, "slow": {"rate": 2, "per": 10}}
_KEYED_WAIT = '<task type="wait" id="keyed" signal="paid" key="7" timeout="60"><on_timeout/></task>'
_CHILD_ACTIONS = dict.fromkeys(("work", "tidy"), ActionFacts("step", False, None, False, False))


def _awaited(id, on_error):
    """Its result is the mark of its work, which no other child has."""
    manners = {
        "stops": task("stop", "enough"),
        "fails": wait("brood", for_=3) + task("fail", "refuse", tag("message", "No"), code="refused"),
        "sleeps": wait("sleep", for_=20),
        "listens": wait("listen", signal="paid"),
    }
    whens = [tag("when", body, test=f"manner == '{name}'") for name, body in manners.items()]
    return workflow(
        *(tag("input", name=name, default="") for name in ("value", "manner", "mark")),
        tag("on_cancel", wait("linger", for_=5), call("tidy", handler="act") if on_error else ""),
        task("choice", "how", *whens),
        call("work", handler="act"),
        task("return", "done", tag("value", "{{ mark }}")),
        id=id,
        on_error=on_error,
    )


STARTED = [wfcore.parse(xml).unwrap() for xml in (CHILD, *map(_awaited, AWAITED, ("fail", None)))]


class Flow(NamedTuple):
    written: RandomWorkflow
    first: wfcore.Definition
    second: wfcore.Definition
    restarted: frozenset[str]
    """The actions that a restart may repeat after they succeeded."""
    after_cancel: frozenset[str]
    """The tasks that may still begin in a cancelled instance."""
    has_children: bool


def flow_for(seed):
    """Neighbouring seeds get different workflows; each thousand seeds share fifty."""
    return _flow(seed // 1000 * 50 + seed % 50)


@lru_cache(maxsize=100)
def _flow(number):
    rng, children = random.Random(number), number % 4 == 2
    while True:
        written = random_workflow(rng, depth=rng.choice([1, 1, 2, 2, 3]), children=children)
        if 2 <= len(written.actions) < 25:
            break
    written.actions.update(_CHILD_ACTIONS)
    root = ElementTree.fromstring(written.xml)
    tasks = root.findall(".//task")
    for place, each in enumerate(tasks):
        if each.get("type") in ("call", "webhook", "email", "start") and rng.random() < 0.2:
            each.set("queue", rng.choice(list(QUEUES)))
        if each.get("type") in ("call", "webhook") and number % 5 == 1:  # Here tenants crowd a queue.
            each.attrib |= {"queue": list(QUEUES)[number % 2], "queue_key": QUEUE_KEYS[place % 2]}
        # By its id, so that the draws stay as they are.
        facts = written.actions.get(each.get("id"))
        is_plain_call = each.get("type") == "call" and facts.role != "verify" and not facts.check
        if is_plain_call and int(each.get("id").removeprefix("call")) % 3 == 0:
            each.set("transactional", "true")
    if written.timer and rng.random() < 0.5:
        root.find("timer").attrib |= {"cron": "*/2 * * * *", "catch_up": rng.choice(["once", "none"])}
    if number % 8 == 3:  # Few runs get as far as a keyed wait by themselves.
        root.insert(0, ElementTree.fromstring(_KEYED_WAIT))
    first = _parsed(root)
    restarted = _ids(root, ".//task[@restart='true']/task")
    after_cancel = _ids(root, "on_cancel//task") | _ids(root, ".//undo//task") | {"tidy"}
    for run in root.findall("on_cancel//task[@type='run']"):
        after_cancel |= _subflow_ids(root, run)
    # An instance that is inside the renamed block cannot move.
    if blocks := [each for each in tasks if each.get("type") in ("parallel", "try_catch", "for_each")]:
        rng.choice(blocks).set("id", "renamed")
    root.append(ElementTree.fromstring(set_var("added", migrated="yes")))
    return Flow(written, first, _parsed(root), restarted, after_cancel, children)


def _parsed(root):
    return wfcore.parse(ElementTree.tostring(root)).unwrap()


def _ids(element, path):
    return frozenset(each.get("id") for each in element.findall(path))


def _subflow_ids(root, run):
    subflow = root.find(f"subflow[@id='{run.get('subflow')}']")
    inner = (_subflow_ids(root, each) for each in subflow.findall(".//task[@type='run']"))
    return _ids(subflow, ".//task").union(*inner)
