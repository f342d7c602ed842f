"""Calls the host's Python functions."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from inspect import Parameter as Declared
from inspect import isawaitable
from typing import Any, TypeAlias, TypeGuard

from attrs import evolve

from wfcore import CallHandler, Failed, Limits, Outcome, Succeeded
from wfcore.checking.needs import ANYTHING, Signature
from wfcore.values import BadValue, Value, Variables, copy_of
from wfcore.values.limits import DEFAULT_LIMITS
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handler_api import Fail, Postpone, Step
from wfcore_adapters.performers.handlers.annotations import Needs, Results
from wfcore_adapters.performers.handlers.parameters import Parameter, is_async, parameters_of, result_of
from wfcore_adapters.performers.results import before_sending, outcome_of_error, outcome_of_result, unwrap

OnException: TypeAlias = Callable[[BaseException], None]

_PLAIN_RESULTS = frozenset([dict, int, str, bool, list])  # Spares them the slow `isawaitable`.


class Handler:
    """A function of the host, inspected once."""

    def __init__(self, name: str, function: Callable[..., object], limits: Limits = DEFAULT_LIMITS) -> None:
        if not callable(function):
            raise ConfigurationError(f"handler {name!r} must be a function, not {type(function).__name__}")
        parameters = parameters_of(function)
        named = [each for each in parameters if each.kind is not Declared.VAR_KEYWORD]
        positional = [each for each in named if each.kind is Declared.POSITIONAL_ONLY]
        self.name = name
        self.function = function
        self.is_async = is_async(function)
        self._limits = limits
        self._call: Callable[..., Any] = (
            partial(_by_position, function, positional) if positional else function
        )
        self._named = {each.name: each for each in named if not each.is_step}
        self._required = frozenset(name for name, each in self._named.items() if each.required)
        self._others = next((each for each in parameters if each.kind is Declared.VAR_KEYWORD), None)
        self._steps = tuple(each.name for each in named if each.is_step)
        self.wants_step = bool(self._steps)
        self._untyped = Signature(
            params=dict.fromkeys(self._named, ANYTHING),
            required=self._required,
            others=ANYTHING if self._others else None,
            steps=self._steps,
            is_async=self.is_async,
        )
        self._signature: Signature | None = None
        needs = Needs()
        for each in self._named.values():
            if (
                each.required
                and not each.as_is
                and (cause := needs.causes.get(needs.of(_read(each.annotation))))
            ):
                raise ConfigurationError(
                    f"handler {name!r} cannot be given its parameter {each.name!r}: {cause}"
                )

    @property
    def signature(self) -> Signature:
        """What it takes and gives. A name that is not defined yet counts as anything, until it is."""
        if self._signature:
            return self._signature
        needs, results = Needs(), Results()
        signature = evolve(
            self._untyped,
            params={name: needs.of(_read(each.annotation)) for name, each in self._named.items()},
            others=needs.of(_read(self._others.annotation)) if self._others else None,
            result=results.of(_read(partial(result_of, self.function))),
        )
        self._signature = signature if needs.resolved and results.resolved else None
        return signature

    def misfits(self, param_names: Collection[str], offered_names: Collection[str] = ()) -> list[str]:
        """Why a task with these `<param>`s cannot call this handler; empty if it can."""
        return self._untyped.misfits(self.name, param_names, offered_names)

    def perform(
        self, call: CallHandler, step: Step | None, on_exception: OnException | None = None
    ) -> Outcome:
        """Runs the handler to its end on this thread; an async one gets an event loop of its own.

        `on_exception` sees what it raised, other than `Fail` and `Postpone`, and must not raise.
        Only Ctrl-C on the main thread passes through.
        """
        try:
            result = self._call(**self._arguments(call.params, call.offered, step))
            if result is None:
                return Succeeded(call.id, {}, "")
            if type(result) not in _PLAIN_RESULTS and _is_awaitable(result):
                result = _run_to_end(result)
            return outcome_of_result(call, result, self._limits)
        except BaseException as error:
            return _caught(call, error, on_exception)

    async def perform_async(
        self, call: CallHandler, step: Step | None, on_exception: OnException | None = None
    ) -> Outcome:
        """Like `perform`, on the running loop. A plain handler runs in a thread, so as not to block it."""
        import asyncio

        try:
            arguments = self._arguments(call.params, call.offered, step)
            if self.is_async:
                result = self._call(**arguments)
            else:
                result = await asyncio.to_thread(_without_stop_iteration, partial(self._call, **arguments))
            if _is_awaitable(result):
                result = await result
            return outcome_of_result(call, result, self._limits)
        except GeneratorExit:
            raise
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                message = f"handler {self.name!r} was cancelled while it ran"
                return Failed(call.id, message, "CancelledError", unknown=True)
            return _caught(call, error, on_exception)

    @before_sending()
    def make_file(self, params: Variables, step: Step | None) -> bytes | str:
        """The content of an attachment. Raises `Postpone`, or a `Fail` that is a refusal."""
        result = self._call(**self._arguments(params, {}, step))
        content = unwrap(_run_to_end(result) if isawaitable(result) else result)
        if isinstance(content, bytes | bytearray | memoryview | str):
            return content if isinstance(content, str) else bytes(content)
        kind = type(content).__name__
        raise Fail(
            f"handler {self.name!r} must return an attachment as bytes or text, not {kind}", "bad_result"
        )

    def _arguments(self, params: Variables, offered: Variables, step: Step | None) -> dict[str, object]:
        named = self._named
        if offered:
            params = {name: value for name, value in offered.items() if name in named} | params
        arguments: dict[str, object] = {}
        for name, value in params.items():
            parameter = named.get(name, self._others)
            if parameter is None or name in self._steps:
                raise self._bad_names(params)
            fits = type(value) in parameter.as_is
            arguments[name] = value if fits else self._convert(value, parameter, name)
        if self._required and not self._required.issubset(arguments):
            raise self._bad_names(params)
        for name in self._steps:
            arguments[name] = step
        return arguments

    def _bad_names(self, params: Variables) -> Fail:
        return Fail("; ".join(self.misfits(params)), "bad_param")

    def _convert(self, value: Value, parameter: Parameter, name: str) -> object:
        try:
            annotation = parameter.annotation()
        except Exception as error:
            problem = f"the annotation of {name!r} cannot be resolved at run time: {error}"
            raise Fail(f"handler {self.name!r}: {problem}", "bad_param") from None
        if annotation is Any:
            return copy_of(value)
        from wfcore_adapters.performers.handlers.structuring import structure

        try:
            return structure(value, annotation, name)
        except BadValue as error:
            raise Fail(f"handler {self.name!r} cannot take the param {error}", "bad_param") from None


def _read(annotation: Callable[[], object]) -> object:
    try:
        return annotation()
    except Exception as error:
        return error


def _is_awaitable(result: object) -> TypeGuard[Awaitable[object]]:
    try:
        return isawaitable(result)
    except Exception:  # A lazy object that cannot be read is a bad result, not the handler's error.
        return False


def _by_position(function: Callable[..., object], leading: list[Parameter], /, **arguments: object) -> object:
    return function(*[arguments.pop(each.name, each.default) for each in leading], **arguments)


def _without_stop_iteration(function: Callable[[], object]) -> object:
    try:
        return function()
    except StopIteration as error:  # A future cannot carry it, and would never finish.
        raise Fail(str(error), "StopIteration") from error


def _caught(call: CallHandler, error: BaseException, on_exception: OnException | None) -> Outcome:
    outcome = outcome_of_error(call.id, error)
    if on_exception is not None and not isinstance(error, Fail | Postpone):
        on_exception(error)
    return outcome


def _run_to_end(awaitable: Awaitable[object]) -> object:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> object:
        return await awaitable

    if loop_is_running():
        with ThreadPoolExecutor(1) as thread:  # This thread's loop is busy with our caller.
            return thread.submit(asyncio.run, wait()).result()
    return asyncio.run(wait())


def loop_is_running() -> bool:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
