import os
import signal
from unittest.mock import patch

from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import TransactionTestCase

from expenses.models import Expense
from expenses.workflows import engine
from wfcore_adapters import Engine


class ExpenseTests(TransactionTestCase):
    """Not `TestCase`, whose transaction never commits, so that no worker would see a start."""

    def setUp(self):
        self.addCleanup(engine().close)
        self.user = User.objects.create_user("claimant")
        self.client.force_login(self.user)

    def test_a_claim_is_approved_in_the_console_and_recorded_by_the_worker(self):
        self.client.post("/", {"amount": "12.50"})
        [task] = engine().tasks.list()
        self.user.groups.add(Group.objects.create(name="lead"))
        self.assertContains(self.client.get(f"/ops/tasks/{task.id}"), "Pay back 12.50 EUR?")

        token = self.client.cookies["wfcore_console_csrf"].value
        self.client.post(
            f"/ops/tasks/{task.id}", f"csrf={token}&outcome=approve", "application/x-www-form-urlencoded"
        )
        engine().subscribe("instance_finished", lambda _: os.kill(os.getpid(), signal.SIGTERM))
        call_command("worker")

        self.assertContains(self.client.get("/"), "12.50 EUR: approve")

    def test_a_failure_after_the_start_leaves_nothing(self):
        def start_then_fail(*args, **options):
            Engine.start(engine(), *args, **options)
            raise RuntimeError

        before = len(engine().instances())
        with patch.object(engine(), "start", start_then_fail):
            self.client.raise_request_exception = False
            assert self.client.post("/", {"amount": "5"}).status_code == 500
        assert (Expense.objects.count(), len(engine().instances())) == (0, before)

    def test_the_console_needs_a_login_and_a_role(self):
        assert self.client.get("/ops/").status_code == 403
        self.client.logout()
        self.assertContains(self.client.get(self.client.get("/ops/")["Location"]), 'name="password"')
