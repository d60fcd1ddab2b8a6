"""The chain of exceptions behind an error, as text that can be sent to another process."""


class RemoteCause(Exception):
    """Stands for the exceptions that caused an error in a worker. Its arguments are their `causes_of` lines."""

    def __str__(self) -> str:
        return "; ".join(self.args)


def causes_of(error: BaseException) -> tuple[str, ...]:
    """One line for each exception that `raise ... from` has chained to `error`, the nearest first."""
    cause = error.__cause__
    if cause is None:
        return ()
    if isinstance(cause, RemoteCause):
        return cause.args
    return (f"{type(cause).__name__}: {cause}", *causes_of(cause))
