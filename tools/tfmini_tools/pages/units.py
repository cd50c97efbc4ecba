"""Quantities as people read them. `page.js` writes them in the same way."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds / 1000, ("µs", "ms", "s"))


def size(byte_count: float) -> str:
    return _scaled(byte_count, ("B", "kB", "MB", "GB"))


def _scaled(value: float, units: tuple[str, ...]) -> str:
    if value >= 999.5 and len(units) > 1:
        return _scaled(value / 1000, units[1:])
    return f"{value:.3g} {units[0]}" if value < 999.5 else f"{value:,.0f} {units[0]}"
