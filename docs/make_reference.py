"""Writes docs/reference.md from the command line's parser and the docstrings. `make reference` runs it.

The page must be the same on every machine. So it is not argparse's own text, whose wrapping changes with the terminal
and with Python's version. Docstrings are read from the source, so that PyTorch need not be installed.
"""

import argparse
import ast
import inspect
import re
import textwrap
from pathlib import Path

import signreel
from signreel.arguments import declared
from signreel.cli.parser import _COMMANDS, _add_command

PAGE = Path(__file__).with_name("reference.md")

INTRO = """\
<!-- `make reference` writes this page. To change it, edit src/signreel/options.py or the docstrings. -->

# Reference

This page lists every command with its options, and then the [Python names](#python-names). If you are new, start with
the [tutorial](tutorial.md). The [glossary](glossary.md) explains the words.

A command exits with 0 when it is done, even if some clips were rejected. It exits with 1 when the work failed or fell
short, and with 2 when the call was wrong and nothing was done.

Each command is also a Python function, such as `signreel.prepare(source, out, view="face")`, which returns what the
command prints and raises [`SignreelError`](#signreelerrorssignreelerror) where it fails. An option becomes a keyword:
`--shard-clips 8` is `shard_clips=8`, `--no-prior` is `prior=False`, and a repeated option takes a list. Beam's flags go
in `beam_args`, and `stages` takes [your own stages](stages.md). A function shows progress only with `progress=True`.
"""
# None stands for a package's `__all__`. The others are what `load` returns, and what a caller raises or catches.
MODULES = {
    "signreel": None,
    "signreel.sets.loading": ["ClipSequence", "Clip"],
    "signreel.errors": ["SignreelError", "UsageError", "Shortfall", "MissingExtra", "ClipRejected", "Reason"],
    "signreel.training": None,
    "signreel.transforms": None,
}
NEVER_CALLED = {"Clip", "ClipSequence", "ClipWork", "Shortfall", "Stage"}  # so their constructors are not shown
INTERNAL = {"Clip.pictures", "ClipDataset.items", "ClipSequence.read", "Column.encode"}


def prose(text):
    """Help or a docstring as Markdown, with its flags as code and the pages that it names as links."""
    parts = re.split(r"(`[^`]*`)", text or "")
    for at in range(0, len(parts), 2):
        plain = re.sub(r"(--(?:view|runner) \w+|--[a-z-]+|\w*<\w+>\w*|\*)", r"`\1`", parts[at])
        parts[at] = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", plain)
    return "".join(parts)


def call(start, words, separator, end=""):
    """A usage line or a signature, broken only between `words`."""
    text = start + separator.join(word.replace(" ", "\0") for word in words) + end
    lines = textwrap.wrap(text, 110, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)
    return "\n".join(["```text", *lines, "```"]).replace("\0", " ")


def spelling(action):
    value = action.metavar or ("{" + ",".join(action.choices) + "}" if action.choices else action.dest.upper())
    value = {0: "", "+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value)
    return " ".join([*action.option_strings, value]).strip()


def row(action, option):
    meaning, default, rest = re.fullmatch(r"(.*?)(?: \(default: (.*?)\)(; .*)?)?", action.help).groups("")
    meaning += rest
    if option.least is not None:
        meaning += f"; at least {option.least:g}" if option.most is None else f"; {option.least:g} to {option.most:g}"
    default = "required" if action.required else default
    return f"| `{spelling(action)}` | {prose(meaning[0].upper() + meaning[1:])} | {prose(default)} |"


def command_section(name, kind):
    _add_command(commands := argparse.ArgumentParser().add_subparsers(), name, kind)
    parser, options = commands.choices[name], {field.name: option for field, option, _ in declared(kind)}
    needed = [spelling(action) for action in parser._actions if action.required]
    table = ["| Argument | Meaning | Default |", "|---|---|---|"]
    for number, group in enumerate(parser._action_groups):
        rows = [row(action, options[action.dest]) for action in group._group_actions if action.dest in options]
        has_title = rows and number > 1  # the first two are argparse's own
        table += [f"| **{group.title[0].upper()}{group.title[1:]}** | | |", *rows] if has_title else rows
    usage = call(f"signreel {name} ", [*needed, *["[options]"] * (len(options) > len(needed))], " ")
    return [f"### `signreel {name}`", parser.description, usage, "\n".join(table), prose(parser.epilog)]


def source_of(module):
    path = Path(signreel.__file__).parents[1].joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8"))


def definition(module, name):
    """It follows imports. Of a function's overloads, the last is the function."""
    tree = source_of(module)
    if found := [node for node in tree.body if getattr(node, "name", None) == name]:
        return found[-1]
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return definition(next(node.module for node in imports if name in [each.name for each in node.names]), name)


def parameters(node):
    """Without their types. A command's are its options, and a dataclass's its fields."""
    if isinstance(node, ast.ClassDef):
        if made := [each for each in node.body if getattr(each, "name", None) == "__init__"]:
            return parameters(made[0])
        fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
        return [each.target.id + (f"={ast.unparse(each.value)}" if each.value else "") for each in fields]
    if not isinstance(kind := _COMMANDS.get(node.name, {}), dict):
        signature = inspect.signature(kind)
        text = str(inspect.Signature([each.replace(annotation=each.empty) for each in signature.parameters.values()]))
        return text[1:-1].split(", ")
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    return [word for word in ast.unparse(node.args).split(", ") if word != "self"]


def name_section(module, name):
    node = definition(module, name)
    section = [f"### `{module}.{name}`"]
    if name not in NEVER_CALLED and (words := parameters(node)):
        section.append(call(f"{name}(", words, ", ", ")"))
    members = []
    for each in node.body if isinstance(node, ast.ClassDef) else ():
        is_public = isinstance(each, ast.FunctionDef) and not each.name.startswith("_")
        if is_public and f"{name}.{each.name}" not in INTERNAL and (text := ast.get_docstring(each)):
            is_property = any("property" in ast.unparse(decorator) for decorator in each.decorator_list)
            arguments = "" if is_property else f"({', '.join(parameters(each))})"
            members.append(f"- `{each.name}{arguments}`: {prose(' '.join(text.split()))}")
    return [*section, prose(ast.get_docstring(node)), "\n".join(members)]


def exported(module):
    assignments = (node for node in source_of(module).body if isinstance(node, ast.Assign))
    return next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == "__all__")


def reference():
    commands = {}
    for name, kind in _COMMANDS.items():
        commands |= {f"{name} {task}": its for task, its in kind.items()} if isinstance(kind, dict) else {name: kind}
    index = [f"| [`{name}`](#signreel-{name.replace(' ', '-')}) | {kind.__doc__} |" for name, kind in commands.items()]
    blocks = [INTRO.strip(), "## Commands", "\n".join(["| Command | What it does |", "|---|---|", *index])]
    for name, kind in commands.items():
        blocks += command_section(name, kind)
    blocks.append("## Python names")
    for module, names in MODULES.items():
        for name in names or sorted(set(exported(module)) - {"SignreelError"}):
            blocks += name_section(module, name)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
