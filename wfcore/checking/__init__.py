"""Finds a workflow's mistakes before it runs.

`flow` walks the tasks with `types` in place of values, and `reading` their expressions. `diagnosis` weighs the finds.
"""

from wfcore.checking.diagnosis import Diagnosis, check
from wfcore.checking.flow import Flow
from wfcore.checking.host import Host
from wfcore.checking.needs import Signature

__all__ = ["Diagnosis", "Flow", "Host", "Signature", "check"]
