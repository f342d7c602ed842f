from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from expenses.models import Expense
from expenses.workflows import decide_expense
from wfcore_adapters.django import engine

ExpenseForm = modelform_factory(Expense, fields=["amount"])


@login_required
def claim(request: HttpRequest) -> HttpResponse:
    form = ExpenseForm(request.POST or None, instance=Expense(owner=request.user))
    if not form.is_valid():
        return render(request, "form.html", {"form": form, "expenses": request.user.expense_set.all()})
    with transaction.atomic():  # The row and its workflow are there together, or neither is.
        expense = form.save()
        engine.start(
            decide_expense(expense.id, expense.amount),
            ref=f"expense:{expense.id}",
            actor=f"user:{request.user.pk}",
        )
    return redirect("/")
