"""Reads off a handler's exception what became of its request.

Classes are known by name, as `package.Class`, so that no client library has to be imported.
"""

import re
from collections.abc import Callable, Iterator
from http import HTTPStatus
from traceback import walk_tb
from typing import Any

from wfcore.repeats import Verdict, verdict_of_status
from wfcore_adapters.performers.handler_api import Fail


def _table(*rows: str) -> re.Pattern[str]:
    return re.compile("|".join(rows))


_NEVER_CONNECTED = _table(
    r"builtins\.ConnectionRefusedError",
    r"socket\.gaierror",
    r"ssl\.SSLCertVerificationError",
    r"urllib3\.(NewConnectionError|EmptyPoolError|CertificateError)",
    r"(httpx|httpcore)\.ConnectError",
    r"aiohttp\.(ClientConnectorError|ConnectionTimeoutError|ServerFingerprintMismatch)",
    r"psycopg\.ConnectionTimeout",
    r"sqlalchemy\.TimeoutError",  # Its pool's.
    r".*(Connect|Pool)Timeout(Error|Exception)?",
)
# The standard library has no class for a connect timeout. It shows in the functions that were running.
_CONNECTING = _table(
    r"(socket|asyncio|urllib3)\.create_connection",
    r"(http|smtplib|ftplib|psycopg2?|pymysql)\.connect",
    r"ssl\.do_handshake",
)
_BROKE_OFF = _table(
    r"builtins\.(ConnectionResetError|ConnectionAbortedError|BrokenPipeError)",
    r"ssl\.SSL(EOF|ZeroReturn|Syscall)Error",
    r"http\.(BadStatusLine|LineTooLong|UnknownProtocol)",
    r"urllib3\.ProtocolError",
    r"requests\.ChunkedEncodingError",
    r"(httpx|httpcore)\.(ReadError|WriteError|RemoteProtocolError)",
    r"aiohttp\.(ClientOSError|ClientPayloadError|HttpProcessingError)",
    r".*(Disconnected|IncompleteRead|Connection(Closed|Lost|Reset))(Error|Exception)?",
)
# These do not say how far the request got, so they count unless what they wrap never connected.
_GAVE_UP = _table(
    r"\w+\.(?!Invalid).*(Time[oO]ut|TimedOut|DeadlineExceeded)(Error|Exception|Expired)?",
    r".*ConnectionError",
)
# Database drivers have one class for all that goes wrong in operation, so only its text tells.
_DATABASE_ERROR = _table(r".*\.(Operational|Interface)Error")
_CONNECTION_GONE = re.compile(
    r"closed the connection|connection (is |was )?lost|(lost|terminating) connection|EOF detected|input failed",
    re.I,
)
_HTTP_ERROR = _table(r"\w+\..*(HTTP|Http).*")
_FOLLOWING = _table(r"httpx\._send_handling_redirects", r"aiohttp\._request", r"urllib3\.urlopen")
_URLLIB3_HISTORY = _table(r"urllib3\.RequestHistory")
_RETRIES_SPENT = _table(r"urllib3\.ResponseError")  # It has the status only in its text.

_STATUS_PATHS = (
    "status_code",
    "status",
    "http_status",
    "errcode",
    "response.status_code",
    "response.status",
    "response.ResponseMetadata.HTTPStatusCode",
)
_METHOD_PATHS = ("request.method", "response.request.method", "request_info.method", "method")
_MOST_CAUTIOUS_FIRST = (Verdict.NO_ANSWER, Verdict.TARGET_ERROR)


def verdict_of_exception(error: BaseException) -> Verdict:
    """Of all the failures that led to `error`, the most cautious verdict."""
    failures = _reachable([error], _behind)
    # A client's "cannot connect" also explains the socket's own timeout or reset that it wraps.
    explaining = [each for each in failures if not _is_raw(each) and _never_connected(each)]
    explained = {id(each) for each in _reachable(explaining, _wrapped) if _is_raw(each)}
    verdicts = {verdict for each in failures if id(each) not in explained for verdict in _verdicts(each)}
    verdicts |= {
        verdict for each in failures if not isinstance(each, Fail) for verdict in _of_redirects(each)
    }
    return next((each for each in _MOST_CAUTIOUS_FIRST if each in verdicts), Verdict.REFUSED)


def _verdicts(error: BaseException) -> Iterator[Verdict]:
    """What this exception says, apart from those behind it."""
    if isinstance(error, Fail):
        yield Verdict.NO_ANSWER if error.unknown else Verdict.REFUSED
    elif _never_connected(error):
        yield Verdict.REFUSED
    elif _is_a(error, _BROKE_OFF) or (_is_a(error, _DATABASE_ERROR) and _CONNECTION_GONE.search(str(error))):
        yield Verdict.NO_ANSWER
    elif status := _status(error):
        yield verdict_of_status(status, _method(error))
    elif _is_a(error, _GAVE_UP):
        inner = [] if type(error) is TimeoutError else _reachable([error], _wrapped)
        yield Verdict.REFUSED if any(map(_never_connected, inner)) else Verdict.NO_ANSWER


def _of_redirects(error: BaseException) -> Iterator[Verdict]:
    """A redirect that the client followed may have been a form's "done", whatever became of the next request."""
    holders: list[object] = [error, _read(error, "response")]
    # Where no reply came, only the client's variables have them.
    for frame, _ in walk_tb(error.__traceback__):
        place, variables = _name(frame.f_globals.get("__name__"), frame.f_code.co_name), frame.f_locals
        if place == "urllib.http_error_302":
            yield verdict_of_status(variables["code"], variables["req"].get_method())
        elif place == "requests.resolve_redirects":
            holders.append({"history": variables["hist"]})
        elif _FOLLOWING.fullmatch(place):
            holders += [dict(variables), variables.get("retries")]
    for history in (_read(holder, "history") for holder in holders):
        for reply in history if isinstance(history, list | tuple) else ():
            if (status := _status(reply)) and status < 400:
                # urllib3 notes a 303 with the method that it goes on with.
                is_renamed = status == 303 and _is_a(reply, _URLLIB3_HISTORY)
                yield verdict_of_status(status, None if is_renamed else _method(reply))


def _method(holder: object) -> str | None:
    return next((each for path in _METHOD_PATHS if isinstance(each := _read(holder, path), str)), None)


def _status(holder: object) -> int | None:
    """The HTTP status, if it has one that is no success."""
    for path in (*_STATUS_PATHS, "code"):
        status = _read(holder, path)
        # A `code` is as often an exit code, or another protocol's.
        is_http = path != "code" or isinstance(status, HTTPStatus) or _is_a(holder, _HTTP_ERROR)
        if is_http and isinstance(status, int) and 300 <= status < 600:
            return status
    spent = _is_a(holder, _RETRIES_SPENT) and re.search(r"\d{3}", str(holder))
    return int(spent[0]) if spent else None


def _never_connected(error: BaseException) -> bool:
    return _is_a(error, _NEVER_CONNECTED) or any(
        _CONNECTING.fullmatch(_name(frame.f_globals.get("__name__"), frame.f_code.co_name))
        for frame, _ in walk_tb(error.__traceback__)
    )


def _wrapped(error: BaseException) -> list[object]:
    """The same failure in a lower layer's words."""
    inner = [error.__cause__, _read(error, "reason"), *error.args, *vars(error).values()]
    if isinstance(error, BaseExceptionGroup):
        inner += error.exceptions
    # Raised in the very function that caught its context, it is a translation and no second attempt.
    caught = None if error.__context__ is None else error.__context__.__traceback__
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    if caught and frames[-1:] == [caught.tb_frame] and not _is_raw(error):
        inner.append(error.__context__)
    return inner


def _behind(error: BaseException) -> list[object]:
    """Also earlier failures, even suppressed ones. A `Fail` has only what its author named."""
    if isinstance(error, Fail):
        return [error.__cause__] if error.unknown is None else []
    return [*_wrapped(error), error.__context__]


def _reachable(
    errors: list[BaseException], links: Callable[[BaseException], list[object]]
) -> list[BaseException]:
    found, seen = list(errors), set(map(id, errors))
    for error in found:
        for linked in links(error):
            if isinstance(linked, BaseException) and id(linked) not in seen:
                seen.add(id(linked))
                found.append(linked)
    return found


def _is_raw(error: BaseException) -> bool:
    return type(error).__module__ in ("builtins", "socket", "ssl")


def _is_a(thing: object, table: re.Pattern[str]) -> bool:
    return any(table.fullmatch(_name(kind.__module__, kind.__name__)) for kind in type(thing).__mro__)


def _name(module: object, name: str) -> str:
    return f"{str(module).partition('.')[0]}.{name}"


def _read(holder: Any, path: str) -> object:
    try:
        for name in path.split("."):
            holder = holder[name] if isinstance(holder, dict) else getattr(holder, name)
    except Exception:  # Not only AttributeError: httpx's `request` raises RuntimeError where it is not set.
        return None
    return holder
