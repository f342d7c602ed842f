"""Short ways to write workflows in tests. Strings are content; keywords are attributes (`for_` is `for`)."""

from xml.sax.saxutils import escape, quoteattr

from wfcore.testing import Simulation


def tag(name, /, *content, **attributes):
    written = "".join(
        f" {key.rstrip('_')}={quoteattr(str(value).lower() if isinstance(value, bool) else str(value))}"
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{written}>{''.join(content)}</{name}>"


def workflow(*content, id="flow", **attributes):
    return tag("workflow", *content, id=id, **attributes)


def task(kind, id, /, *content, **attributes):
    return tag("task", *content, type=kind, id=id, **attributes)


def named(element, **texts):
    return "".join(tag(element, escape(text), name=name) for name, text in texts.items())


def params(**texts):
    return named("param", **texts)


def call(id, *content, **attributes):
    return task("call", id, *content, **{"handler": id} | attributes)


def webhook(id, *content, **attributes):
    return task("webhook", id, tag("url", "/orders", base="TARGET_URL"), *content, **attributes)


def set_var(id, /, **texts):
    return task("set_var", id, named("var", **texts))


def wait(id, *content, **attributes):
    return task("wait", id, *content, **attributes)


def undo(id, *content):
    return tag("undo", call(id, *content))


def verify(id, test="found", **attributes):
    return tag("verify", call(id, **attributes), test=test)


def parallel(id, *branches, **attributes):
    return task("parallel", id, *(tag("branch", branch) for branch in branches), **attributes)


def for_each(id, items, *content, **attributes):
    return task("for_each", id, *content, items=items, **attributes)


def try_catch(id, *tried, catch=None, catch_when=None, **retry):
    """Further keywords go to `<retry>`."""
    retried = tag("retry", **retry) if retry else ""
    caught = "" if catch is None else tag("catch", catch, when=catch_when)
    return task("try_catch", id, tag("try", *tried), retried, caught)


def simulate(*content, context=None, timer=False, **attributes):
    """A simulation of a workflow of this content, saved and reloaded between all steps."""
    return Simulation(workflow(*content, **attributes), context, timer=timer, reload=True)
