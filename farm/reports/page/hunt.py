"""The page's section on a hunt: what each target was seen to run, and what it refused."""

from farm.reports import wording
from farm.reports.page.markup import Markup, tag
from farm.runs.hunts import HuntInfo
from farm_runners.protocol.dtypes import DTYPES


def sections(hunt: HuntInfo | None) -> Markup:
    if not hunt:
        return Markup()
    return Markup(_unsupported(hunt) + _coverage(hunt))


def _unsupported(hunt: HuntInfo) -> Markup:
    rows = [
        [target, wording.traits(each.traits), f"{each.programs:,}", each.signature]
        for target, tally in hunt.targets.items()
        for each in sorted(tally.unsupported, key=lambda each: -each.programs)
    ]
    if not rows:
        return Markup()
    about = "A target said that it does not support these. They are not counted as faults."
    headings = ["Target", "In", "Programs", "It said"]
    return _section("unsupported", "Not supported", about, headings, rows)


def _coverage(hunt: HuntInfo) -> Markup:
    operations = sorted({name for tally in hunt.targets.values() for name in tally.coverage})
    rows = []
    for operation in operations:
        covered = (tally.coverage.get(operation, {}) for tally in hunt.targets.values())
        cells = [" ".join(dtype for dtype in DTYPES if dtype in each) for each in covered]
        rows.append([operation, *(cell or "none" for cell in cells)])
    about = "The dtypes in which each operation was part of a program that a target got right."
    if any(tally.compiled for tally in hunt.targets.values()):
        about += " On a target without its device, that means only that it compiled."
    return _section("coverage", "Coverage", about, ["Operation", *hunt.targets], rows)


def _section(
    name: str, title: str, about: str, headings: list[str], rows: list[list[str]]
) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    parts = tag("h2", title), tag("p", about, class_="muted"), tag("table", head, body)
    return tag("section", *parts, id=name, data_part=name, class_="hunt")
