"""Lays out `--help` as other command-line tools do, with options and commands under headings."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

Rows = dict[str, list[tuple[str, str]]]  # what to type and what it does, by heading


class PlainCommand(TyperCommand):
    """A command whose help shows what to type, where Typer's own shows Python's types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if not isinstance(each, TyperOption))
        return ["[OPTIONS]", *map(_spelling, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(_parameter_rows(self.get_params(ctx)), formatter)


class PlainGroup(TyperGroup):
    """The `farm` command itself, whose help lists the others."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows: Rows = defaultdict(list)
        for name, command in self.commands.items():
            rows[_heading(command, "Commands")].append((name, command.help or ""))
        _write(rows | _parameter_rows(self.get_params(ctx)), formatter)


def _parameter_rows(parameters: list[Any]) -> Rows:
    rows: Rows = defaultdict(list, Arguments=[], Options=[])
    for parameter in parameters:
        usual = "Options" if parameter.param_type_name == "option" else "Arguments"
        text = parameter.help or ""
        if usual == "Options" and parameter.required:
            text += " Required."
        elif usual == "Options" and parameter.default and not parameter.is_flag:
            text += f" Default: {parameter.default}."
        rows[_heading(parameter, usual)].append((_spelling(parameter), text))
    return rows


def _heading(item: Any, usual: str) -> str:
    heading = getattr(item, "rich_help_panel", None)
    return heading if isinstance(heading, str) else usual


def _spelling(parameter: Any) -> str:
    """Return a parameter as it is typed, such as `-j, --workers N`."""
    value: str = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name != "option":
        return value
    names = ", ".join(sorted(parameter.opts, key=len))
    return names if parameter.is_flag or parameter.count else f"{names} {value}"


def _write(rows: Rows, formatter: Any) -> None:
    for heading, listed in rows.items():
        if listed:
            with formatter.section(heading):
                formatter.write_dl(listed)
