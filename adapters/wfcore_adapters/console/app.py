"""The WSGI app."""

from collections.abc import Callable, Iterable
from urllib.parse import quote, urlencode, urlsplit

from flask import Flask, Request, abort, g, redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from wfcore_adapters.console import forms, protection, reports, values, wording
from wfcore_adapters.console.access import Identity, User, Visitor
from wfcore_adapters.console.pages import PAGES, common, tasks
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import ConfigurationError, InvalidInput, NotFound, StoreError

_LARGEST_FORM = 4 * 2**20
_HEADINGS = {
    400: "That did not work",
    401: "Please sign in",
    403: "Not allowed",
    404: "Not found",
    413: "That is too much text",
    503: "The database cannot be read",
}


def create_app(
    engine: Engine,
    *,
    authenticate: Callable[[Request], Identity],
    login_url: str | None = None,
    logout_url: str | None = None,
    home_url: str | None = None,
    people: Callable[[], Iterable[User]] | None = None,
    operator_role: str = "operator",
    viewer_role: str = "viewer",
    title: str = "Workflows",
) -> Flask:
    """The console as a WSGI app, to be mounted under any prefix.

    `authenticate` names the actor and roles behind each request. Where it gives None, the visitor is sent to
    `login_url`, with the way back in `next`. Each page links to `logout_url` and `home_url`.
    People act on the entries and human tasks of their roles.
    `viewer_role` may look at everything, and `operator_role` may also signal, cancel and steer the engine.
    `people` gives those to whom work can be passed.
    """
    if not callable(authenticate):
        raise ConfigurationError("authenticate must be a function from a request to a User or None")
    app = Flask(__package__)
    app.config.update(MAX_CONTENT_LENGTH=_LARGEST_FORM, MAX_FORM_MEMORY_SIZE=_LARGEST_FORM)
    app.jinja_options = {"finalize": wording.visible, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals.update(
        console_title=title,
        csrf_token=protection.csrf_token,
        case_name=common.case_name,
        same_page=common.same_page,
        typed=forms.typed,
        problem_with=forms.problem_with,
        owner_mark=protection.owner_mark,
        received_report=reports.received,
        task_address=tasks.address_of,
        logout_url=logout_url,
        home_url=home_url,
        value_types=values.TYPES,
    )

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        if request.endpoint == "static":  # The page that turns someone away needs its style too.
            return None
        identity = authenticate(request)
        if identity is None:
            return _ask_to_sign_in(login_url)
        user = identity if isinstance(identity, User) else User(*identity)
        g.signed_in = True
        # Work without an owner is everyone's, but not that of every customer with a login.
        if not user.roles:
            abort(403, "Your account has no role here. Ask whoever looks after this system for one.")
        g.engine, g.visitor = engine, Visitor.of(user, operator_role, viewer_role)
        g.people = people
        if request.method == "POST":
            protection.refuse_forgery()
        return None

    app.after_request(protection.protect)
    app.after_request(reports.forget_shown)
    app.register_error_handler(HTTPException, lambda error: _problem(error.code, error.description))
    app.register_error_handler(InvalidInput, lambda error: _problem(400, error))
    app.register_error_handler(NotFound, lambda error: _problem(404, error))
    app.register_error_handler(StoreError, lambda error: _problem(503, error))
    for pages in PAGES:
        app.register_blueprint(pages)
    return app


def _ask_to_sign_in(login_url: str | None) -> ResponseReturnValue:
    reason = "You are not signed in, so nothing was shown or changed."
    if login_url is None:
        return _problem(401, reason)
    login = urlsplit(login_url)
    address = login._replace(query=f"{login.query}&{urlencode({'next': _here()})}".lstrip("&")).geturl()
    # A redirect would hide that the command was not carried out.
    return _problem(401, reason, address) if request.method == "POST" else redirect(address)


def _here() -> str:
    query = f"?{urlencode(list(request.args.items(multi=True)))}" if request.args else ""
    return quote(request.script_root + request.path) + query


def _problem(status: int, reason: object, sign_in: str | None = None) -> ResponseReturnValue:
    heading = _HEADINGS.get(status, "Something went wrong")
    is_gone = status == 404 or "stranded" in g
    back = _here() if request.method == "POST" and request.url_rule and not is_gone else None
    return render_template(
        "problem.html",
        heading=heading,
        reason=reason,
        sign_in=sign_in,
        back=back,
        stranded=g.get("stranded", ()),
    ), status
