"""Reads a handler's parameters and their annotations."""

import decimal
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from wfcore.values.hints import members_of, namespace_of, resolve, signature_of, without_notes
from wfcore_adapters.performers.handler_api import Step

_IMMUTABLE = (type(None), bool, int, float, decimal.Decimal, str)


class Parameter:
    """One parameter of a handler. Values of the types in `as_is` need no copy or conversion."""

    __slots__ = ("_annotation", "_namespace", "_written", "as_is", "default", "is_step", "kind", "name")

    def __init__(self, declared: inspect.Parameter, namespace: dict[str, Any]) -> None:
        self.name = declared.name
        self.kind = declared.kind
        self.default = declared.default
        self._written = Any if declared.annotation is declared.empty else declared.annotation
        self._namespace = namespace
        self._annotation: Any = None
        try:
            members = members_of(self.annotation())
        except Exception:  # It may name a class further down in its module; a call tries again.
            members = []
        self.as_is = frozenset(kind for kind in _IMMUTABLE if kind in members or Any in members)
        self.is_step = Step in members

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def annotation(self) -> Any:
        if self._annotation is None:
            self._annotation = without_notes(_resolved(self._written, self._namespace))
        return self._annotation


def parameters_of(function: Callable[..., object]) -> list[Parameter]:
    """All but `*args`, which a workflow cannot fill."""
    try:
        declared = list(signature_of(function).parameters.values())
    except ValueError:  # Some functions written in C do not tell.
        declared = [inspect.Parameter("params", inspect.Parameter.VAR_KEYWORD)]
    namespace = namespace_of(function)
    return [Parameter(each, namespace) for each in declared if each.kind is not each.VAR_POSITIONAL]


def result_of(function: Callable[..., object]) -> Any:
    """The annotation of what it returns. Raises if that cannot be resolved."""
    called = inspect.unwrap(function)
    if isinstance(called, partial):
        return result_of(called.func)
    written = called if inspect.isclass(called) else signature_of(function).return_annotation
    return Any if written is inspect.Signature.empty else _resolved(written, namespace_of(function))


def _resolved(written: object, namespace: dict[str, Any]) -> Any:
    """Modules often import `Step` only under `TYPE_CHECKING`."""
    return resolve(written, namespace, {} if "Step" in namespace else {"Step": Step})


def is_async(function: Callable[..., object]) -> bool:
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
