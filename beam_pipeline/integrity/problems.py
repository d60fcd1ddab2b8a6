"""Messages for the faults that reading back has found."""

from collections.abc import Iterable, Sequence

from beam_pipeline.outputs.format import Fault

_MAX_PLACES_SHOWN = 3


def describe(faults: Iterable[Fault]) -> list[str]:
    """One line for each damaged file: its URL, the cause, and the examples that are affected."""
    by_file: dict[str, list[Fault]] = {}
    for fault in faults:
        by_file.setdefault(fault.url, []).append(fault)
    return [f"{url}: {_main_fault(found).cause}.{_affected(found)}" for url, found in by_file.items()]


def _main_fault(faults: Sequence[Fault]) -> Fault:
    """The fault to show: one that explains the others, else the first that names its examples, else the first."""
    return min(faults, key=lambda fault: (not fault.explains_others, not fault.count))


def _affected(faults: Sequence[Fault]) -> str:
    places = [_place(fault) for fault in faults if fault.count]
    if not places:
        return ""
    hidden = len(places) - _MAX_PLACES_SHOWN
    more = f", and {hidden:,} more places" if hidden > 0 else ""
    return f" This affects {', '.join(places[:_MAX_PLACES_SHOWN])}{more}."


def _place(fault: Fault) -> str:
    last = fault.first + fault.count - 1
    positions = f"example {last}" if fault.count == 1 else f"examples {fault.first} to {last}"
    return f"{positions} ({fault.names})" if fault.names else positions
