"""One in-memory measurement: `python -m benchmarks.contenders.in_memory NAME WORK TASKS` prints tasks a second.

`count` runs tasks of `x = x + 1`. `reload` runs actions whose result the host supplies, and saves and reloads the
state as JSON text after each. The definition is parsed beforehand; making the instance is included.
"""

import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise

Run = Callable[[], int]

_SECONDS = 1


def wfcore_core(work: str, tasks: int) -> Run:
    import wfcore
    from benchmarks.measuring import workflow

    counting = '<task type="set_var" id="t%d"><var name="x">{{ x + 1 }}</var></task>'
    calling = '<task type="call" id="t%d" handler="add"/>'
    source = workflow("".join((counting if work == "count" else calling) % i for i in range(tasks)))
    definition, now = wfcore.parse(source).unwrap(), datetime.now(UTC)

    def run() -> int:
        moved = wfcore.step(definition, wfcore.start(definition, "one", {"x": 0}).unwrap(), now)
        state = moved.state
        while not state.status.finished:
            done = wfcore.Succeeded(moved.effects[0].id, {"x": state.context["x"] + 1})
            moved = wfcore.step(definition, state, now, [done])
            state = wfcore.loads(wfcore.dumps(moved.state)).unwrap()
        return state.context["x"]

    return run


def spiff(work: str, tasks: int) -> Run:
    from SpiffWorkflow import TaskState
    from SpiffWorkflow.bpmn import BpmnWorkflow
    from SpiffWorkflow.bpmn.parser import BpmnParser
    from SpiffWorkflow.bpmn.serializer import BpmnWorkflowSerializer

    sys.setrecursionlimit(100_000)
    counting = '<scriptTask id="t%d"><script>x = x + 1</script></scriptTask>'
    nodes = "".join((counting if work == "count" else '<manualTask id="t%d"/>') % i for i in range(tasks))
    ids = ["start", *(f"t{i}" for i in range(tasks)), "end"]
    flows = "".join(f'<sequenceFlow id="to_{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in pairwise(ids))
    parser = BpmnParser()
    parser.add_bpmn_str(
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="bench" isExecutable="true">'
        f'<startEvent id="start"/>{nodes}<endEvent id="end"/>{flows}</process></definitions>'
    )
    spec, serializer = parser.get_spec("bench"), BpmnWorkflowSerializer()

    def run() -> int:
        instance = BpmnWorkflow(spec)
        task = instance.get_next_task(state=TaskState.READY)
        task.data["x"] = 0
        while task is not None:
            manual = task.task_spec.manual
            if manual:
                task.data["x"] += 1
            task.run()
            if manual:
                instance, task = serializer.deserialize_json(serializer.serialize_json(instance)), None
            # Searching on from the last task is its fastest way through a sequence.
            task = instance.get_next_task(first_task=task, state=TaskState.READY)
        return instance.data["x"]

    return run


def main(name: str, work: str, size: str) -> None:
    tasks = int(size)
    run = {"wfcore": wfcore_core, "spiff": spiff}[name](work, tasks)
    run()
    done, began = 0, time.perf_counter()
    while (took := time.perf_counter() - began) < _SECONDS:
        if run() != tasks:
            raise SystemExit("not every task ran exactly once")
        done += tasks
    print(done / took)


if __name__ == "__main__":
    main(*sys.argv[1:])
