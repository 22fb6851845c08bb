"""What the commands' parsers share."""

import argparse
from typing import Any


def add_command(commands: Any, name: str, about: str, **options: Any) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.", **options)


def add_quiet(group: Any) -> None:
    group.add_argument("--quiet", dest="progress", action="store_false", default=True, help="show no progress bar")


def add_models(group: Any) -> None:
    group.add_argument("--models", metavar="DIR", help="read the models from this folder, and download nothing")


def add_beam_command(commands: Any, name: str, about: str, takes: str) -> argparse.ArgumentParser:
    """`takes` puts its arguments into words, for a call that has too many."""
    epilog = "Any other flag goes to Beam, such as --runner dask or --runner DataflowRunner."
    parser = add_command(commands, name, about, epilog=epilog)
    parser.set_defaults(takes=takes)
    return parser


def add_workers(group: Any) -> None:
    group.add_argument("--workers", type=int, metavar="N", help="clips worked on at once (default: one per core)")
