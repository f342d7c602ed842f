"""The engine's calls by subject. Each checks its arguments, then does its work in a transaction of the runtime."""

from wfcore_adapters.engine.calls.base import Connection
from wfcore_adapters.engine.calls.commands import Commands
from wfcore_adapters.engine.calls.dead_letters import DeadLetters
from wfcore_adapters.engine.calls.health import Monitoring
from wfcore_adapters.engine.calls.human_tasks import HumanTasks
from wfcore_adapters.engine.calls.instances import InstanceLookups
from wfcore_adapters.engine.calls.messages import Messages
from wfcore_adapters.engine.calls.overview import Installation
from wfcore_adapters.engine.calls.queues import Queues
from wfcore_adapters.engine.calls.registration import Registration
from wfcore_adapters.engine.calls.repairs import Repairs
from wfcore_adapters.engine.calls.results import ResultCalls
from wfcore_adapters.engine.calls.reviews import Reviews
from wfcore_adapters.engine.calls.timers import Timers
from wfcore_adapters.engine.calls.upkeep import Upkeep
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.worker.performers import Performers


class EngineCalls(
    Registration[Connection],
    Commands[Connection],
    ResultCalls[Connection],
    Messages[Connection],
    InstanceLookups[Connection],
    Upkeep[Connection],
    Repairs[Connection],
    Installation[Connection],
    Monitoring[Connection],
):
    def __init__(self, runtime: Runtime, performers: Performers) -> None:
        super().__init__(runtime, performers)
        self.tasks = HumanTasks[Connection](runtime)
        self.reviews = Reviews[Connection](runtime)
        self.timers = Timers[Connection](runtime)
        self.queues = Queues[Connection](runtime)
        self.dead_letters = DeadLetters[Connection](runtime)
