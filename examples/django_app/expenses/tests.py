from unittest.mock import patch

from django.contrib.auth.models import Group, User

from expenses.models import Expense
from wfcore_adapters.django import engine
from wfcore_adapters.django.testing import WorkflowTestCase


class ExpenseTests(WorkflowTestCase):
    def setUp(self):
        self.user = User.objects.create(username="claimant")
        self.user.groups.add(Group.objects.create(name="lead"))
        self.client.force_login(self.user)

    def test_a_claim_is_approved_in_the_console_and_recorded_by_the_worker(self):
        self.client.post("/", {"amount": "12.50"})
        [task] = engine.tasks.list()
        self.assertContains(self.client.get(f"/ops/tasks/{task.id}"), "Pay back 12.50 EUR?")

        token = self.client.cookies["wfcore_console_csrf"].value
        self.client.post(
            f"/ops/tasks/{task.id}", f"csrf={token}&outcome=approve", "application/x-www-form-urlencoded"
        )
        engine.run_due()

        self.assertContains(self.client.get("/"), "12.50 EUR: approve")

    def test_a_cancelled_claim_shows_as_cancelled(self):
        self.client.post("/", {"amount": "5"})
        engine.cancel(f"expense:{Expense.objects.get().id}")
        engine.run_due()
        self.assertContains(self.client.get("/"), "5.00 EUR: cancelled")

    def test_a_failure_after_the_start_leaves_nothing(self):
        def start_then_fail(*args, start=engine.start, **options):
            start(*args, **options)
            raise RuntimeError("too late")

        with (
            patch.object(engine, "start", start_then_fail),
            self.assertRaisesMessage(RuntimeError, "too late"),
        ):
            self.client.post("/", {"amount": "5"})
        assert (Expense.objects.count(), engine.instances()) == (0, [])

    def test_a_role_that_is_taken_away_ends_at_once(self):
        assert self.client.get("/ops/tasks").status_code == 200
        self.user.groups.clear()
        assert self.client.get("/ops/tasks").status_code == 403

    def test_the_console_links_to_the_app_and_to_signing_out(self):
        for link in ('href="/"', 'href="/logout/"'):
            self.assertContains(self.client.get("/ops/tasks"), link)
        self.assertContains(self.client.get("/logout/"), "Sign out")
        self.client.post("/logout/")
        assert self.client.get("/ops/tasks").url == "/login/?next=%2Fops%2Ftasks"

    def test_the_login_needs_a_password_and_leads_only_to_this_site(self):
        def sign_in(password, then):
            self.user.set_password(password)
            self.user.save()
            return self.client.post(f"/login/?next={then}", {"username": "claimant", "password": password})

        self.assertContains(sign_in("", "/ops/tasks"), "This field is required")
        assert sign_in("open-sesame", "/ops/tasks").url == "/ops/tasks"
        assert sign_in("open-sesame", "//elsewhere.example").url == "/"
