"""Charts over time, as SVG paths. A step is one unit wide and the plot 100 high; CSS stretches it to fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from math import ceil, floor, inf, log10
from typing import Any, NamedTuple

from django.utils.safestring import SafeString

_HOVER = '<rect x="%d" width="1" height="100"><title>%s</title></rect>'
# The table of the same figures has these links too, so the keyboard need not pass through every step here.
_LINK = '<a href="%s" tabindex="-1">%s</a>'


class Series(NamedTuple):
    label: Any
    # A class of `overview.css`.
    tone: str
    # None is unknown, and is drawn as a gap.
    values: Sequence[float | None]


@dataclass(frozen=True)
class Chart:
    is_line: bool
    width: int
    # From the top down.
    ticks: list[str]
    paths: list[tuple[Series, str]]
    dots: str
    marks: str
    hovers: SafeString
    is_empty: bool


def draw(
    series: Sequence[Series],
    steps: Sequence[str],
    marks: Mapping[int, str],
    links: Sequence[str],
    spell: Callable[[float | None], str],
    *,
    is_line: bool = False,
    ceiling: float | None = None,
    most: float = inf,
) -> Chart:
    """Stacked bars, or one line. `marks` has a remark for some steps, by position. A link may be empty.

    The axis ends at `ceiling`, or else at a round number that fits the values and is at most `most`.
    """
    columns = list(zip(*(one.values for one in series), strict=True))
    top = ceiling or min(round_top(max(sum(filter(None, column)) for column in columns)), most)
    spell = cache(spell)
    hovers = [
        "\n".join(
            [step, *(f"{one.label}: {spell(value)}" for one, value in zip(series, column, strict=True))]
            + ([marks[place]] if place in marks else [])
        )
        for place, (step, column) in enumerate(zip(steps, columns, strict=True))
    ]
    line, dots = _line(series[0].values, top) if is_line else ("", "")
    return Chart(
        is_line=is_line,
        width=len(steps),
        ticks=[spell(top), spell(top / 2), spell(0)],
        paths=[(series[0], line)] if is_line else list(zip(series, _bars(series, top), strict=True)),
        dots=dots,
        marks="".join(f"M{place + 0.5} 0V100" for place in marks),
        hovers=SafeString("".join(map(_hover, range(len(steps)), hovers, links))),
        is_empty=all(value is None for column in columns for value in column),
    )


def _hover(place: int, text: str, link: str) -> str:
    area = _HOVER % (place, escape(text))
    return _LINK % (escape(link), area) if link else area


def round_top(highest: float) -> float:
    """Returns the top of an axis. It is at least `highest`, and both it and its half are round numbers."""
    if highest <= 0:
        return 1
    unit = 10 ** floor(log10(highest))
    steps = ceil(highest / unit)
    return unit * (steps + steps % 2)


def _bars(series: Sequence[Series], top: float) -> list[str]:
    floors, paths = [100.0] * len(series[0].values), []
    for one in series:
        path = ""
        for place, value in enumerate(one.values):
            if value:
                height = 100 * value / top
                path += f"M{place + 0.15:.2f} {floors[place]:.2f}v{-height:.2f}h.7v{height:.2f}z"
                floors[place] -= height
        paths.append(path)
    return paths


def _line(values: Sequence[float | None], top: float) -> tuple[str, str]:
    """The line, and a dot for each value that has no neighbour to be joined to."""
    line = dots = ""
    padded = [None, *values, None]
    for place, value in enumerate(values):
        if value is not None:
            point = f"{place + 0.5} {100 - 100 * value / top:.2f}"
            line += ("M" if padded[place] is None else "L") + point
            if padded[place] is None and padded[place + 2] is None:
                dots += f"M{point}h0"
    return line, dots
