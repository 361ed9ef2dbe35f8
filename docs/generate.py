"""Generate the pages of the manual that are derived from declarations in the source."""

import inspect
import re
import textwrap
from annotationlib import Format
from pathlib import Path

import click
import docstring_parser

import tractline
import tractline.methods
import tractline.pipelines
from tractline.census.catalog import CATALOG
from tractline.cli import main
from tractline.errors import TractlineError
from tractline.schemas.declaration import PARTITION_COLUMNS
from tractline.schemas.registry import WAREHOUSE_TABLES

NOTICE = "<!-- Written by make docs. -->"
PUBLIC_MODULES = (tractline, tractline.methods, tractline.pipelines)
#: The methods of each class that belong to the API. Its other methods serve the pipeline.
PUBLIC_METHODS = {
    "Components": ("count_for_share",),
    "Survey": ("of", "margins"),
    "Weights": ("select_rows", "to_graph", "to_table"),
}
#: The attributes of each result that its docstring describes for maintainers.
INTERNAL_ATTRIBUTES = {
    "Clustering": ("graph", "solutions", "scorer", "input_notes", "stability", "criterion"),
    "Segregation": ("reasons", "rows", "intervals"),
    "Survey": ("lines", "exact"),
}


def format_table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def format_columns(columns):
    return format_table(
        ["Column", "Type", "Meaning"], [[f"`{column.name}`", column.type, column.description] for column in columns]
    )


def format_link(heading):
    return f"[`{heading}`](#{re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-')})"


def build_dictionary_blocks():
    yield "# Data dictionary"
    yield "The tables: " + ", ".join(f"[{table.name}](#{table.name})" for table in WAREHOUSE_TABLES) + "."
    yield "Every table starts with these columns."
    yield format_columns(PARTITION_COLUMNS)
    for table in WAREHOUSE_TABLES:
        yield from (f"## {table.name}", table.description, format_columns(table.declared_columns))


def build_catalog_blocks():
    entries = [
        [f"`{name}`", entry.label, entry.description, entry.unit, entry.universe, f"`{entry.source}`"]
        for name, entry in CATALOG.items()
    ]
    yield "# Catalog"
    yield format_table(["Name", "Label", "Meaning", "Unit", "Universe", "From"], entries)


def format_options(command, context):
    """Return the table of the options of `command`, without those that `tractline` itself takes."""
    shared_names = set() if command is main else {option.opts[0] for option in main.params}
    options = [each for each in command.params if isinstance(each, click.Option) and each.opts[0] not in shared_names]
    records = [option.get_help_record(context) for option in options]
    rows = [[f"`{name.replace('INTEGER RANGE', 'N')}`", description] for name, description in records]
    return format_table(["Option", "Meaning"], rows) if rows else ""


def build_command_blocks():
    root = click.Context(main, info_name="tractline")
    yield "# Command reference"
    yield "[Running](running.md) covers environment variables, the UI and failures. Each command also takes `--help`."
    yield "The commands: " + ", ".join(format_link(f"tractline {name}") for name in main.commands) + "."
    yield "These options go before the command. `--project` may also follow a command that takes no `DIR` argument."
    yield format_options(main, root)
    for name, command in main.commands.items():
        context = click.Context(command, root, info_name=name)
        yield f"## tractline {name}"
        yield f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```"
        yield inspect.cleandoc(command.help)
        yield format_options(command, context)


def format_signature(name, function):
    """Return the call signature without annotations, since the table of parameters gives the types."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    text = textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")
    return f"```text\n{text}\n```"


def build_member_blocks(name, member, level="###"):
    """Yield the heading, signature and docstring of a function or class, and then those of its `PUBLIC_METHODS`."""
    docstring = docstring_parser.parse(inspect.getdoc(member), docstring_parser.Style.NUMPYDOC)
    yield f"{level} {name}"
    sections = {"Parameter": [], "Attribute": []}
    for each in docstring.params:
        if each.arg_name not in INTERNAL_ATTRIBUTES.get(name, ()):
            names = ", ".join(f"`{part}`" for part in each.arg_name.split(", "))
            section = "Attribute" if each.args[0] == "attribute" else "Parameter"
            sections[section].append([names, each.type_name or "", each.description or ""])
    if sections["Parameter"] or not inspect.isclass(member):
        yield format_signature(name, member)
    yield from (docstring.short_description, docstring.long_description)
    yield from (format_table([section, "Type", "Meaning"], rows) for section, rows in sections.items() if rows)
    for verb, entries in (("Returns", docstring.many_returns), ("Raises", docstring.raises)):
        yield from (f"**{verb}** `{each.type_name}`. {each.description or ''}".strip() for each in entries)
    for method in PUBLIC_METHODS.get(name, ()):
        yield from build_member_blocks(f"{name}.{method}", getattr(member, method), "####")


def list_result_classes(functions):
    """Return the classes of Tractline that `functions` return, by name."""
    names = {each: inspect.get_annotations(each, format=Format.STRING)["return"] for each in functions}
    classes = {name: function.__globals__.get(name) for function, name in names.items()}
    return {name: each for name, each in classes.items() if each and each.__module__.startswith("tractline")}


def build_api_blocks():
    groups = {each.__name__: {name: getattr(each, name) for name in each.__all__} for each in PUBLIC_MODULES}
    methods = groups["tractline.methods"]
    results = list_result_classes(map(inspect.unwrap, filter(inspect.isfunction, methods.values())))
    groups["tractline.errors"] = {"TractlineError": TractlineError}
    groups["Results"] = {name: each for name, each in results.items() if name not in methods}
    yield "# Python API reference"
    yield "[Python](python.md) has examples. The package is typed, so editors and mypy check calls."
    yield format_table(["In", "Names"], [[name, ", ".join(map(format_link, each))] for name, each in groups.items()])
    for group, members in groups.items():
        yield f"## {group}"
        for name, member in members.items():
            yield from build_member_blocks(name, member)


def build_pages():
    blocks_by_page = {
        "tables.md": build_dictionary_blocks(),
        "catalog.md": build_catalog_blocks(),
        "commands.md": build_command_blocks(),
        "api.md": build_api_blocks(),
    }
    return {name: "\n\n".join([NOTICE, *filter(None, blocks)]) + "\n" for name, blocks in blocks_by_page.items()}


if __name__ == "__main__":
    for name, text in build_pages().items():
        Path(__file__).with_name(name).write_text(text)
