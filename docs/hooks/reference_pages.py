"""An MkDocs hook that makes the reference: a page for each public module and top-level topic."""

import inspect
import sys

import public_tree  # noqa: F401  (mkdocs.yml names it, and only a hook can import from this folder)
from mkdocs.structure.files import File
from public_api import modules

import lucid
from lucid._public_names import defined_in

# A top-level name goes under the first topic that names a file or folder of its definition.
TOPICS = {
    "Creating tensors": "creation from_data interchange legacy scalars",
    "Random numbers": "generator random",
    "Splitting and joining": "split join",
    "Gathering and scattering": "selection",
    "Shapes and views": "shapes arguments diagonals storage_views",
    "Elementwise functions": "pointwise",
    "Reductions and sorting": "reductions",
    "Products and matrices": "linalg",
    "Signals": "signal",
    "Gradients and autocast": "gradients context autograd amp",
    "Evaluation and memory": "evaluation deferring explain",
    "Compiling and batching": "_transforms custom",
    "Devices and dtypes": "devices dtypes promotion type_info conversion",
    "Labelled tensors": "labeled",
    "Saving and printing": "_files printing",
    "Errors and warnings": "errors",
}
OTHER = "Other names"


def topic_of(member):
    """Return the title of the page that a top-level member is on."""
    if inspect.isclass(member) and issubclass(member, Exception):
        return "Errors and warnings"
    source = defined_in.get(member) or defined_in.get(type(member), "")
    places = set(source.split("."))
    return next((title for title, names in TOPICS.items() if places & set(names.split())), OTHER)


def contents():
    """Return the paths that each page describes, by its title: the top level's, and the rest."""
    topics = {title: [] for title in ("Tensor", *TOPICS, OTHER)}
    for name, member in modules()["lucid"].items():
        topics["Tensor" if member is lucid.Tensor else topic_of(member)].append(f"lucid.{name}")
    others = {
        module: [f"{module}.{name}" for name in members]
        for module, members in modules().items()
        if module != "lucid"
    }
    return {title: paths for title, paths in topics.items() if paths}, others


def _file_name(title):
    return title.lower().replace(" ", "-") + ".md"


def _summary(module_name):
    return inspect.getdoc(sys.modules[module_name]).partition("\n\n")[0].replace("\n", " ")


def _page(title, paths):
    opening = [_summary(title)] if title in modules() else []
    return "\n\n".join([f"# {title}", *opening, *(f"::: {path}" for path in paths)])


def _overview(topics, others):
    lines = ["# API reference\n\nEvery public name, with its types and its docstring.\n"]
    for title, paths in topics.items():
        names = ", ".join(f"[`{path.removeprefix('lucid.')}`][{path}]" for path in paths)
        lines.append(f"## {title}\n\n{names}\n")
    lines.append("## Modules\n\n| Module | What it holds |\n|---|---|")
    lines += [f"| [`{name}`]({_file_name(name)}) | {_summary(name)} |" for name in others]
    return "\n".join(lines)


def on_config(config):
    """Add the reference to the navigation."""
    topics, others = (
        [{title: f"reference/{_file_name(title)}"} for title in pages] for pages in contents()
    )
    reference = next(section["Reference"] for section in config.nav if "Reference" in section)
    reference += [{"lucid": topics}, {"Modules": others}]


def on_files(files, config):
    """Add the pages of the reference."""
    topics, others = contents()
    texts = {_file_name(title): _page(title, paths) for title, paths in (topics | others).items()}
    for name, text in (texts | {"lucid.md": _overview(topics, others)}).items():
        files.append(File.generated(config, f"reference/{name}", content=text))
