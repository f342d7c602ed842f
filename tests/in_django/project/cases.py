"""For Django's own test runner."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import StringIO

import pytest
from asgiref.sync import sync_to_async
from crm.workflows import seen
from django.contrib.auth.models import Group, User
from django.core.management import CommandError, call_command
from django.db import transaction
from django.test import TestCase
from shop.workflows.more.groups import count_groups, make_group

from wfcore_adapters import Refused
from wfcore_adapters.django import engine
from wfcore_adapters.django.testing import WorkflowTestCase


class InsideTheTestsTransaction(TestCase):
    def setUp(self):
        assert engine.instances() == []

    def test_a_command_joins_the_innermost_block(self):
        kept = engine.start(make_group("kept"))
        with suppress(ZeroDivisionError), transaction.atomic():
            engine.start(make_group("undone"))
            engine.cancel(kept)
            raise ZeroDivisionError
        assert [(each.id, each.status) for each in engine.instances()] == [(kept, "active")]

    def test_what_waits_for_a_worker_is_refused(self):
        run = engine.start(make_group("a"))
        for call in (lambda: engine.result(run, timeout=5), engine.run_due):
            with pytest.raises(Refused, match="atomic"):
                call()

    async def test_async_calls_join_it_too(self):
        await Group.objects.acreate(name="takes the write lock")
        run = (await self.async_client.get("/async/a")).content.decode()
        assert (await engine.aio.instance(run)).status == "active"
        for call in (lambda: engine.aio.result(run, timeout=5), engine.aio.run_due):
            with pytest.raises(Refused, match="atomic"):
                await call()

    def test_the_console_has_groups_as_roles(self):
        assert self.client.get("/north/ops/").url == "/accounts/login/?next=%2Fnorth%2Fops%2F"
        self.client.force_login(user := User.objects.create(username="ann"))
        assert self.client.get("/north/ops/tasks").status_code == 403
        user.groups.add(Group.objects.create(name="viewer"))
        run = engine.start(make_group("a"))
        self.assertContains(self.client.get("/north/ops/instances"), f"/north/ops/instances/{run}")
        self.client.force_login(User.objects.create(username="root", is_superuser=True))
        self.assertContains(self.client.get("/north/ops/instances"), run)


class WithRealCommits(WorkflowTestCase):
    def setUp(self):
        assert engine.instances() == []
        seen.clear()

    def test_a_request_is_one_transaction(self):
        self.client.raise_request_exception = False
        assert [self.client.get(f"/start/{name}").status_code for name in ("fails", "a")] == [500, 200]
        assert (len(engine.instances()), Group.objects.get().name) == (1, "a was asked for")

    def test_a_transactional_step_commits_with_its_outcome_or_not_at_all(self):
        good, _ = engine.start(make_group("good")), engine.start(make_group("bad"))
        engine.run_due()
        assert (engine.result(good), Group.objects.get().name) == ("GOOD", "good")
        assert [entry.error for entry in engine.reviews.list()] == ["not that one"]
        assert sorted(seen) == ["around"] * 3 + ["good"]

    def test_call_command_returns(self):
        call_command("wfcore", "start", "greeting", "--input", "name=ann")
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call_command, "wfcore", "cron-resume", "--max-steps", "1").result()
        assert seen == ["around", "ann"]
        call_command("wfcore", "list", "--json", stdout=(out := StringIO()))
        assert [each["status"] for each in json.loads(out.getvalue())] == ["completed"]
        with pytest.raises(CommandError, match="there is no instance 'absent'"):
            call_command("wfcore", "show", "absent")
        with pytest.raises(CommandError, match="its output says why"):
            call_command("wfcore", "validate", "absent.xml", stdout=(out := StringIO()))
        assert "absent.xml" in out.getvalue()

    async def test_call_command_leaves_the_engine_to_its_other_users(self):
        run = await engine.aio.start(make_group("a"))
        waiting = asyncio.create_task(engine.aio.result(run, timeout=60))
        for _ in range(2):  # By the second time, the caller is waiting.
            await sync_to_async(call_command)("wfcore", "tasks", stderr=(err := StringIO()))
        assert "task" in err.getvalue()
        await engine.aio.run_due()
        assert await waiting == "A"

    async def test_async_code_awaits_a_result(self):
        await Group.objects.acreate(name="a")
        async with engine.aio.lifespan():
            assert await engine.aio.result(await engine.aio.start(count_groups()), timeout=60) == 2
        assert seen == ["around"] * 2
