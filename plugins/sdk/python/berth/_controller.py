"""Controllers: what is watched for a function, and what it may write."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any, Generic

from ._context import Context
from ._watch import Access, Kind, T, Watch


@dataclass(kw_only=True)
class Result:
    """What Berth does after a call that succeeded.

    `Result()`, or `None`, waits until the object, a child or something that the call read changes.
    From a finalizer, it releases the object.
    """

    requeue_after: timedelta | None = None
    """Calls the key again after this time, or sooner if something changes."""
    prune: bool = False
    """Deletes the key's children that this call did not apply, create or keep."""


@dataclass
class Debounce:
    """Calls a key once its changes have stopped for `quiet`, or `longest` after the first."""

    quiet: timedelta
    longest: timedelta


@dataclass
class Map(Generic[T]):
    """Wakes the keys that a function gives for an object that has changed, as it was and as it is.

    Use it only for what no read subscribes to. A template's controller cannot have one.
    """

    watch: Kind[T] | Watch[T]
    """It can be neither `optional` nor for `members`."""
    keys: Callable[[T], Sequence[tuple[str, str]]]
    """Each key is a namespace and a name."""


@dataclass
class _Common:
    name: str
    """A DNS label. Children are marked with it, so a renamed controller no longer knows them."""
    _: KW_ONLY
    owns: Sequence[Kind[Any] | Watch[Any]] = ()
    """The watches that hold its children. `Context.children` may write those kinds."""
    reads: Sequence[Kind[Any] | Watch[Any]] = ()
    """Further watches for `cache`. A change wakes the keys that read it."""
    access: Sequence[Access] = ()
    """Further requests through `api`."""
    debounce: Debounce | None = None
    wakes_on_own_writes: bool = False
    """Has a key's own writes wake it, as those of others do."""


@dataclass
class Singleton(_Common):
    """A controller with one key and no primary object.

    It runs once all watches are synced, and again whenever something that it read changes.
    """

    reconcile: Callable[[Context[None]], Result | None]


@dataclass
class Controller(_Common, Generic[T]):
    """A controller with one key for each object of its primary watch.

    `reconcile` is called while the object exists. Once it is being deleted, `finalize` is called
    if it is set; `reconcile` is then called only if there are neither children nor a finalizer.
    """

    primary: Kind[T] | Watch[T]
    reconcile: Callable[[Context[T], T], Result | None]
    _: KW_ONLY
    finalize: Callable[[Context[T], T], Result | None] | None = None
    """Holds each object with the finalizer `berth.dev/PLUGIN`. When the object is deleted or
    leaves the selector, this is called until it succeeds without a requeue."""
    own_finalizer: bool = False
    """Names it `berth.dev/PLUGIN.CONTROLLER`, for when several controllers hold one object."""
    gone: Callable[[Context[T], T | None], Result | None] | None = None
    """Handles a key whose object was deleted or left the selector, in place of pruning its
    children. Deletions while Berth is down can go unseen: use `finalize` for what must happen."""
    writes_status: bool = False
    """Allows `Context.set_status`."""
    keeps_previous: bool = False
    """Fills `Context.previous`."""
    maps: Sequence[Map[Any]] = ()
    """Watches whose objects name the keys that they wake."""


def run(
    controller: Controller[Any] | Singleton, cx: Context[Any], request: dict[str, Any]
) -> Result | None:
    """Calls the function that the request is for."""
    if isinstance(controller, Singleton):
        return controller.reconcile(cx)
    match request["function"]:
        case "reconcile":
            return controller.reconcile(cx, request["object"])
        case "finalize" if controller.finalize:
            return controller.finalize(cx, request["object"])
        case "gone" if controller.gone:
            return controller.gone(cx, request["object"])
        case function:
            return Result(prune=function == "gone")


def milliseconds(duration: timedelta) -> int:
    """Rounds up, so that a wait until some moment never ends before it."""
    return max(0, -(-duration // timedelta(milliseconds=1)))
