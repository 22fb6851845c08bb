"""Write docs/reference.md from the command line's parser and the docstrings. `make reference` runs it.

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
from signreel.cli.parser import COMMANDS, add_command
from signreel.tasks import TASKS, task_named

PAGE = Path(__file__).with_name("reference.md")

INTRO = """\
<!-- `make reference` writes this page. To change it, edit src/signreel/options.py, a task or the docstrings. -->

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
INTERNAL = {"Clip.pictures", "ClipDataset.items", "ClipSequence.read", "Column.is_own"}
ONLY_CONSTRUCTED = {"Column"}  # a user makes these and hands them over, so their members are not shown


def prose(text):
    """Return help or a docstring as Markdown, with its flags as code and the pages that it names as links."""
    parts = re.split(r"(`[^`]*`)", text or "")
    for index in range(0, len(parts), 2):  # the others are code already
        with_code = re.sub(r"(--(?:view|runner) \w+|--[a-z-]+|\w*<\w+>\w*|\*)", r"`\1`", parts[index])
        parts[index] = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", with_code)
    return "".join(parts)


def capitalized(text):
    """Return `text` with a capital first letter, and the rest as it is."""
    return text[0].upper() + text[1:]


def code_block(start, words, separator, end=""):
    """Return a usage line or a signature as a block of code, broken only between `words`."""
    text = start + separator.join(word.replace(" ", "\0") for word in words) + end
    lines = textwrap.wrap(text, 110, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)
    return "\n".join(["```text", *lines, "```"]).replace("\0", " ")


def spelling(action):
    """Return an argument as it is written in a usage line, such as `--size N`."""
    if action.metavar:
        value = action.metavar
    elif action.choices:
        value = "{" + ",".join(action.choices) + "}"
    else:
        value = action.dest.upper()
    value = {0: "", "+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value)
    return " ".join([*action.option_strings, value]).strip()


def argument_row(action, option):
    """Return the table's row for one argument, with the default moved from its help into a cell of its own."""
    meaning, default, rest = re.fullmatch(r"(.*?)(?: \(default: (.*?)\)(; .*)?)?", action.help).groups("")
    meaning += rest
    if option.least is not None:
        meaning += f"; at least {option.least:g}" if option.most is None else f"; {option.least:g} to {option.most:g}"
    if action.required:
        default = "required"
    return f"| `{spelling(action)}` | {prose(capitalized(meaning))} | {prose(default)} |"


def command_section(name, options_class):
    """Return the blocks of Markdown that describe one command."""
    parser = add_command(argparse.ArgumentParser().add_subparsers(), name, options_class)
    options = {field.name: option for field, option, _ in declared(options_class)}
    table = ["| Argument | Meaning | Default |", "|---|---|---|"]
    for number, group in enumerate(parser._action_groups):
        actions = [action for action in group._group_actions if action.dest in options]
        if actions and number > 1:  # the first two groups are argparse's own
            table.append(f"| **{capitalized(group.title)}** | | |")
        table += [argument_row(action, options[action.dest]) for action in actions]
    words = [spelling(action) for action in parser._actions if action.required]
    if len(options) > len(words):
        words.append("[options]")
    usage = code_block(f"signreel {name} ", words, " ")
    return [f"### `signreel {name}`", parser.description, usage, "\n".join(table), prose(parser.epilog)]


def syntax_tree(module):
    """Parse the source of `module` without importing it."""
    path = Path(signreel.__file__).parents[1].joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text("utf-8"))


def nodes_named(parent, name):
    """Return the functions and classes called `name` that are defined directly in `parent`."""
    return [node for node in parent.body if getattr(node, "name", None) == name]


def definition(module, name):
    """Return the node that defines `name`, following the imports of `module`."""
    tree = syntax_tree(module)
    if definitions := nodes_named(tree, name):
        return definitions[-1]  # a function comes after its overloads
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return definition(node.module, name)
    raise LookupError(f"{module} neither defines nor imports {name}")


def field_parameter(field):
    """Return a dataclass's field as a parameter with its default, which may be inside a call of `field`."""
    default = field.value
    if isinstance(default, ast.Call) and ast.unparse(default.func) == "field":
        default = next((keyword.value for keyword in default.keywords if keyword.arg == "default"), None)
    return f"{field.target.id}={ast.unparse(default)}" if default else field.target.id


def class_parameters(node):
    """Return the parameters of a class's constructor, which for a dataclass are its fields."""
    if constructors := nodes_named(node, "__init__"):
        return parameters(constructors[0])
    fields = [statement for statement in node.body if isinstance(statement, ast.AnnAssign)]
    return [field_parameter(field) for field in fields if f"{node.name}.{field.target.id}" not in INTERNAL]


def parameters(node):
    """Return the parameters of a function or a class, without their types. A command's are its options."""
    if isinstance(node, ast.ClassDef):
        return class_parameters(node)
    if options_class := COMMANDS.get(node.name):
        typed = inspect.signature(options_class).parameters.values()
        signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in typed])
        return str(signature)[1:-1].split(", ")
    for part in ast.walk(node.args):
        if isinstance(part, ast.arg):
            part.annotation = None
    return [word for word in ast.unparse(node.args).split(", ") if word != "self"]


def member_lines(node):
    """Return a line for each public method and property of a class that has a docstring."""
    lines = []
    for member in node.body:
        is_public = isinstance(member, ast.FunctionDef) and not member.name.startswith("_")
        if not is_public or f"{node.name}.{member.name}" in INTERNAL:
            continue
        if docstring := ast.get_docstring(member):
            is_property = any("property" in ast.unparse(decorator) for decorator in member.decorator_list)
            arguments = "" if is_property else f"({', '.join(parameters(member))})"
            lines.append(f"- `{member.name}{arguments}`: {prose(' '.join(docstring.split()))}")
    return lines


def name_section(module, name):
    """Return the blocks of Markdown that describe one Python name."""
    node = definition(module, name)
    blocks = [f"### `{module}.{name}`"]
    words = [] if name in NEVER_CALLED else parameters(node)
    if words:
        blocks.append(code_block(f"{name}(", words, ", ", ")"))
    blocks.append(prose(ast.get_docstring(node)))
    if isinstance(node, ast.ClassDef) and name not in ONLY_CONSTRUCTED:
        blocks.append("\n".join(member_lines(node)))
    return blocks


def exported(module):
    """Return the names in the `__all__` of `module`."""
    assignments = [node for node in syntax_tree(module).body if isinstance(node, ast.Assign)]
    return next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == "__all__")


def all_commands():
    """Return each command's options by its name, with a command for each task of `train`."""
    commands = {}
    for name, options_class in COMMANDS.items():
        if options_class:
            commands[name] = options_class
        else:
            commands |= {f"{name} {task}": task_named(task).options for task in TASKS}
    return commands


def reference():
    """Return the whole page."""
    commands = all_commands()
    index = ["| Command | What it does |", "|---|---|"]
    for name, options_class in commands.items():
        index.append(f"| [`{name}`](#signreel-{name.replace(' ', '-')}) | {options_class.__doc__.removesuffix('.')} |")
    blocks = [INTRO.strip(), "## Commands", "\n".join(index)]
    for name, options_class in commands.items():
        blocks += command_section(name, options_class)
    blocks.append("## Python names")
    for module, names in MODULES.items():
        for name in names or sorted(set(exported(module)) - {"SignreelError"}):
            blocks += name_section(module, name)
    return "\n\n".join(block for block in blocks if block) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
