from contextlib import contextmanager

from wfcore_adapters import flow

seen = []


@flow.step
def greet(name: str) -> None:
    seen.append(name)


@contextmanager
def around():
    seen.append("around")
    yield
