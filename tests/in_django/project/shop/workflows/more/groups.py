from django.contrib.auth.models import Group

from wfcore_adapters import flow
from wfcore_adapters.django import engine


@flow.step(transactional=True)
def add_group(name: str) -> str:
    Group.objects.create(name=name)
    engine.start("greeting", {"name": name})
    if name == "bad":
        raise flow.Fail("not that one")
    return name.upper()


@flow.step
def count() -> int:
    return Group.objects.count()


@flow.step
async def count_async() -> int:
    await engine.aio.instances()
    return await Group.objects.acount()


@flow.workflow(owner="clerks")
def make_group(name: str) -> str:
    return add_group(name)


@flow.workflow
async def count_groups() -> int:
    return count() + await count_async()
