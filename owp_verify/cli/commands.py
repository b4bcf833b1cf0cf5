"""Typer, set up the way both commands need it."""

import os
import sys
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Annotated, Any, Literal, NoReturn, Self

import typer
from typer import Option
from typer.completion import completion_init, show_callback  # type: ignore[attr-defined]
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption
from typer.main import get_command

from bundle_format.errors import UsageError
from owp_verify import __version__
from owp_verify.cli import program


class Command(TyperCommand):
    """A command that refuses two different values for an option that takes one."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Show each argument as its metavar says, without the braces that typer would add."""
        arguments = [p for p in self.params if isinstance(p, TyperArgument)]
        return ["[OPTIONS]", *(argument.metavar or str(argument.name) for argument in arguments)]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments. Typer alone would silently keep the last value."""
        _TextConverter.install(self.get_params(ctx))
        if not ctx.resilient_parsing:
            args = _with_default_shell(args)
            self._refuse_conflicts(ctx, args)
        return super().parse_args(ctx, args)

    def _refuse_conflicts(self, context: Any, args: list[str]) -> None:
        collector = copy(self)
        collector.params = [copy(parameter) for parameter in self.params]
        singles = [p for p in collector.params if isinstance(p, TyperOption) and not p.multiple]
        for option in singles:
            option.multiple = True
        values, _, _ = collector.make_parser(context).parse_args(list(args))
        for option in singles:
            if len(set(values.get(option.name or "", ()))) > 1:
                names = "/".join(option.opts + option.secondary_opts)
                raise UsageError(f"{names} was given more than once, with different values")


class _TextConverter:
    """Passes on a value that needs no conversion, and gives any other to typer's own converter.

    Typer converts every value with pydantic, even text. Importing pydantic takes longer than
    verifying a short history, so only numbers, paths and mistakes should pay for it.
    """

    def __init__(self, typers_own: Callable[[], Any]) -> None:
        self._typers_own = typers_own

    @classmethod
    def install(cls, parameters: list[Any]) -> None:
        """Make each of these parameters use a converter of this class."""
        for parameter in parameters:
            converter = cls(partial(type(parameter).get_runtime_param, parameter))
            parameter.get_runtime_param = lambda converter=converter: converter

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        """Return the value as the command's function expects it."""
        if value is None:
            return None
        declared, info = param.type_descriptor, param.type_descriptor.parameter_info
        if not (info.parser or info.pattern or info.min_length or info.max_length):
            if declared.validation_annotation is str and isinstance(value, str):
                return value
            if declared.validation_annotation == list[str] and isinstance(value, list | tuple):
                return list(value)
            if declared.is_choice and not declared.is_variadic and value in declared.choices:
                return declared.choices[declared.choices.index(value)]
        return self._typers_own().coerce(value, param=param, ctx=ctx)


class Group(TyperGroup):
    """A command with verbs, whose help lists them by panel even when it is plain text."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the options that come before the verb."""
        _TextConverter.install(self.get_params(ctx))
        is_alone = len(args) == 1 and not ctx.resilient_parsing
        return super().parse_args(ctx, _with_default_shell(args) if is_alone else args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write one section of the plain help for each panel."""
        panels: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            panel = getattr(command, "rich_help_panel", None)
            rows = panels.setdefault(panel if isinstance(panel, str) else "Commands", [])
            rows.append((name, command.get_short_help_str(formatter.width)))
        for panel, rows in panels.items():
            with formatter.section(panel):
                formatter.write_dl(rows)


class App(typer.Typer):
    """A typer application with our settings. Rich draws its help only on a terminal."""

    def __init__(self, cls: type[Group] = Group) -> None:
        is_terminal = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
        super().__init__(
            cls=cls,
            add_completion=False,  # our --show-completion takes the shell's name
            no_args_is_help=True,
            rich_markup_mode="rich" if is_terminal else None,
            context_settings={"help_option_names": ["-h", "--help"]},
        )

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        """Return an application that has this function as its only command."""
        app = cls()
        app.command()(function)
        return app

    def command[F: Callable[..., Any]](
        self, name: str | None = None, **settings: Any
    ) -> Callable[[F], F]:
        """Return a decorator that adds a function as a `Command`."""
        return super().command(name, cls=Command, **settings)

    def run(self, name: str) -> NoReturn:
        """Run the application as the program `name`, and exit."""
        completion_init()
        program.run(lambda: get_command(self).main(prog_name=name), name)


def _with_default_shell(args: list[str]) -> list[str]:
    """Add the user's shell after a bare --show-completion. Typer has no optional values."""
    if args != ["--show-completion"]:
        return args
    return [*args, os.path.basename(os.environ.get("SHELL") or "bash")]


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        print(context.find_root().info_name, __version__)
        raise typer.Exit


Version = Annotated[
    bool,
    Option(
        "--version",
        is_eager=True,
        callback=_print_version,
        description="Print the version and exit.",
    ),
]
ShowCompletion = Annotated[
    Literal["bash", "zsh", "fish"] | None,
    Option(
        metavar="[SHELL]",
        case_sensitive=False,
        is_eager=True,
        callback=show_callback,
        description="Print the completion script for bash, zsh or fish. Default: $SHELL.",
    ),
]
