"""A reply's headers as an output, from a real server."""

from support.xml_tasks import set_var, tag, task, workflow
from wfcore_adapters import Engine
from wfcore_adapters.loopback import HttpServer


def context_after(reply, *content, url):
    with (
        HttpServer(reply) as server,
        Engine(
            url,
            workflows=workflow(*content, strict=True),
            settings={"API": server.url, "TOKEN": "t0ken-t0ken"},
        ) as engine,
    ):
        instance_id = engine.start("flow")
        engine.run_due()
        assert engine.instance(instance_id).status == "completed"
        return engine.instance(instance_id).context


def test_paging_follows_a_header(sqlite_url):
    def reply(request):
        page = int(request.path[-1])
        return 200, [page], {"X-Next-Page": str(page + 1)} if page < 3 else {}

    loop = (
        task("webhook", "get", tag("url", "/items?page={{ page }}", base="API"), tag("method", "GET")),
        set_var("keep", items="{{ items + get_response }}"),
        task("break", "last", when="'x-next-page' not in get_headers"),
        set_var("next", page="{{ get_headers['x-next-page'] }}"),
    )
    begin = set_var("begin", page="1", items="{{ [] }}")
    assert context_after(reply, begin, task("while", "pages", *loop, test="true"), url=sqlite_url)[
        "items"
    ] == [1, 2, 3]


def test_no_credential_is_kept(sqlite_url):
    headers = {"Location": "/orders/7?key=t0ken-t0ken", "Set-Cookie": "session=1"}
    create = task("webhook", "new", tag("url", "/", base="API"), tag("header", name="X-Key", secret="TOKEN"))
    kept = context_after(lambda _: (201, {}, headers), create, url=sqlite_url)["new_headers"]
    assert kept["location"] == "/orders/7?key=***"
    assert kept.keys().isdisjoint(["set-cookie", "content-length"])


def test_a_sensitive_webhook_keeps_only_the_headers_that_are_read(sqlite_url):
    headers = {"X-Auth": "s3cret", "X-RateLimit-Limit": "500"}
    login = task("webhook", "login", tag("url", "/", base="API"), sensitive=True)
    read = set_var("read", token="{{ login_headers['x-auth'] }}")
    assert context_after(lambda _: (200, {}, headers), login, read, url=sqlite_url)["login_headers"] == {
        "x-auth": "s3cret"
    }
