"""Random workflows with queues, cron times and a second version, each parsed once for many seeds."""

import random
from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree

import wfcore
from support.random_workflows import CHILD, QUEUE_KEYS, RandomWorkflow, random_workflow
from support.xml_tasks import set_var

QUEUES = {"narrow": {"concurrency": 1}, "slow": {"rate": 2, "per": 10}}
CHILD_DEFINITION = wfcore.parse(CHILD).unwrap()
_KEYED_WAIT = '<task type="wait" id="keyed" signal="paid" key="7" timeout="60"><on_timeout/></task>'


class Flow(NamedTuple):
    written: RandomWorkflow
    first: wfcore.Definition
    second: wfcore.Definition
    restarted: frozenset[str]
    """The actions that a restart may repeat after they succeeded."""
    after_cancel: frozenset[str]
    """The tasks that may still begin in a cancelled instance."""


def flow_for(seed):
    """Neighbouring seeds get different workflows; each thousand seeds share fifty."""
    return _flow(seed // 1000 * 50 + seed % 50)


@lru_cache(maxsize=100)
def _flow(number):
    rng = random.Random(number)
    while len((written := random_workflow(rng, depth=rng.choice([1, 1, 2, 2, 3]))).actions) not in range(
        2, 25
    ):
        pass
    root = ElementTree.fromstring(written.xml)
    tasks = root.findall(".//task")
    for place, task in enumerate(tasks):
        if task.get("type") in ("call", "webhook", "email", "start") and rng.random() < 0.2:
            task.set("queue", rng.choice(list(QUEUES)))
        if task.get("type") in ("call", "webhook") and number % 5 == 1:  # Here tenants crowd a queue.
            task.attrib |= {"queue": list(QUEUES)[number % 2], "queue_key": QUEUE_KEYS[place % 2]}
        # By its id, so that the draws stay as they are.
        facts = written.actions.get(task.get("id"))
        is_plain_call = task.get("type") == "call" and facts.role != "verify" and not facts.check
        if is_plain_call and int(task.get("id").removeprefix("call")) % 3 == 0:
            task.set("transactional", "true")
    if written.timer and rng.random() < 0.5:
        root.find("timer").attrib |= {"cron": "*/2 * * * *", "catch_up": rng.choice(["once", "none"])}
    if number % 8 == 3:  # Few runs get as far as a keyed wait by themselves.
        root.insert(0, ElementTree.fromstring(_KEYED_WAIT))
    first = _parsed(root)
    restarted = _ids(root, ".//task[@restart='true']/task")
    after_cancel = _ids(root, "on_cancel//task") | _ids(root, ".//undo//task")
    for run in root.findall("on_cancel//task[@type='run']"):
        after_cancel |= _subflow_ids(root, run)
    # An instance that is inside the renamed block cannot move.
    if blocks := [task for task in tasks if task.get("type") in ("parallel", "try_catch", "for_each")]:
        rng.choice(blocks).set("id", "renamed")
    root.append(ElementTree.fromstring(set_var("added", migrated="yes")))
    return Flow(written, first, _parsed(root), restarted, after_cancel)


def _parsed(root):
    return wfcore.parse(ElementTree.tostring(root)).unwrap()


def _ids(element, path):
    return frozenset(task.get("id") for task in element.findall(path))


def _subflow_ids(root, run):
    subflow = root.find(f"subflow[@id='{run.get('subflow')}']")
    inner = (_subflow_ids(root, each) for each in subflow.findall(".//task[@type='run']"))
    return _ids(subflow, ".//task").union(*inner)
