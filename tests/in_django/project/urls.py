from django.contrib.auth.models import Group
from django.db import transaction
from django.http import HttpResponse
from django.urls import include, path
from shop.workflows.more.groups import make_group

from wfcore_adapters.django import engine


def start(request, name):
    Group.objects.create(name=f"{name} was asked for")
    engine.start(make_group(name))
    return HttpResponse(str(1 / len(name.replace("fails", ""))))


@transaction.non_atomic_requests
async def start_async(request, name):
    return HttpResponse(await engine.aio.start(make_group(name)))


urlpatterns = [
    path("start/<name>", start),
    path("async/<name>", start_async),
    path("<tenant>/ops/", include("wfcore_adapters.django.urls")),
]
