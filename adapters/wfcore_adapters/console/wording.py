"""Names, times and messages as people read them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError
from markupsafe import Markup

from wfcore.problems import counted

# What a page or a form would drop or change, and direction overrides, which could garble the text around them.
UNTYPABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_LOG_ACTIONS = {
    "created": "Failed",
    "claim": "Claimed",
    "request_correction": "Correction requested",
    "handover": "Handed over",
    "release": "Released",
    "confirm": "Confirmed",
    "discard": "Discarded",
    "overdue": "Became overdue",
    "accepted": "Accepted by the target",
}
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def escaped(text: str) -> str:
    return UNTYPABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def visible(value: object) -> object:
    """Everything that a template prints passes through here, before it is escaped as HTML."""
    if isinstance(value, Markup):
        return value
    return "" if value is None else escaped(str(value).replace("\r\n", "\n"))


def words(name: str) -> str:
    """`book_order` as "Book order"."""
    spaced = name.replace("_", " ").strip() or name
    return spaced[:1].upper() + spaced[1:]


def step_name(label: str) -> str:
    """`send[2]` as "Send, item 3": people count from 1."""
    task, *items = label.replace("]", "").split("[")
    return ", item ".join([words(task), *(f"{int(item) + 1:,}" for item in items)])


def sentence(reason: object) -> str:
    text = str(reason)
    first = text.partition(" ")[0]
    text = first.capitalize() + text[len(first) :] if first.isalpha() and first.islower() else text
    return text if text.endswith((".", "?", "!")) else f"{text}."


def schedule(cron: str) -> str:
    """`30 2 * * *` as "At 02:30 every day"."""
    try:
        return CronSim(cron, datetime.now(UTC)).explain()
    except CronSimError:  # An alias such as @daily reads well as it is.
        return cron


def _time(at: datetime, text: str, style: str) -> Markup:
    markup = Markup('<time datetime="{}" title="{:%Y-%m-%d %H:%M:%S} UTC" data-style="{}">{}</time>')
    return markup.format(at.astimezone(UTC).isoformat(timespec="seconds"), at.astimezone(UTC), style, text)


def moment(at: datetime) -> Markup:
    """In UTC. The page's script puts it into the reader's own zone."""
    return _time(at, f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC", "moment")


def from_now(at: datetime) -> Markup:
    ahead = (at - datetime.now(UTC)).total_seconds()
    for unit, seconds in _UNITS:
        if abs(ahead) >= seconds:
            length = counted(round(abs(ahead) / seconds), unit)
            return _time(at, f"in {length}" if ahead > 0 else f"{length} ago", "distance")
    return _time(at, "in under a minute" if ahead > 0 else "just now", "distance")


FILTERS: dict[str, Callable[..., object]] = {
    "words": words,
    "step_name": step_name,
    "sentence": sentence,
    "counted": counted,
    "schedule": schedule,
    "moment": moment,
    "from_now": from_now,
    "number": "{:,}".format,
    "log_action": lambda action: _LOG_ACTIONS.get(action) or words(action),
}
