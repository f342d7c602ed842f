"""The handlers of `transfer.xml`. A real application would keep its requests in its database."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

from wfcore_adapters import Step


@dataclass
class Request:
    material: str
    warehouse: str
    run: str | None = None
    document: str | None = None


class Batch(TypedDict):
    numbers: list[str]


class Requests:
    def __init__(self, by_number: dict[str, Request]) -> None:
        self.by_number = by_number

    def handlers(self) -> dict[str, Callable[..., object]]:
        return {
            "take_new_requests": self.take_new,
            "load_request": self.load,
            "record_document": self.record_document,
        }

    def take_new(self, step: Step) -> Batch:
        """Marks them as this run's, so that the next run does not also send one that is still in review."""
        for request in self.by_number.values():
            request.run = request.run or step.instance_id
        return {
            "numbers": [number for number, each in self.by_number.items() if each.run == step.instance_id]
        }

    def load(self, number: str) -> Request:
        return self.by_number[number]

    def record_document(self, number: str, document: str) -> None:
        self.by_number[number].document = document
