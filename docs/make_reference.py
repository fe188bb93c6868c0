"""Write `docs/reference/` from the docstrings. Run it with `make reference`."""

import functools
import inspect
import re
from pathlib import Path

import lucid
from lucid._public_names import defined_in

FOLDER = Path(__file__).with_name("reference")
PAGES = {
    "lucid": ["lucid"],
    "autograd": ["lucid.autograd", "lucid.func", "lucid.testing"],
    "linalg": ["lucid.linalg", "lucid.fft"],
    "labeled": ["lucid.labeled"],
    "nn": [
        "lucid.nn",
        "lucid.nn.functional",
        "lucid.nn.init",
        "lucid.nn.utils",
        "lucid.nn.utils.rnn",
    ],
    "training": [
        "lucid.optim",
        "lucid.optim.lr_scheduler",
        "lucid.utils.data",
        "lucid.utils.checkpoint",
        "lucid.amp",
        "lucid.distributed",
    ],
}
# The headings of the top level's page, in order, each with the modules whose functions it lists.
TOPICS = {
    "Creating tensors": "_tensor creation from_data interchange legacy",
    "Random numbers": "generator random",
    "Splitting and joining": "split join",
    "Gathering and scattering": "gather scatter fill_where",
    "Shapes and rearranging": "arguments views flip_roll repeat diagonals",
    "Arithmetic": "arithmetic division powers signs rounding clamping complex_numbers",
    "Mathematical functions": "exponential trigonometry special softmax",
    "Comparisons and logic": "comparison logic",
    "Reductions and statistics": "sums extrema cumulative moments quantiles",
    "Sorting, searching and counting": "sorting searching counting",
    "Products and matrices": "matmul einsum distances top_level quantized",
    "Gradients": "gradients context _modes _autocast",
    "Evaluation and memory": "evaluation deferring explain",
    "Compiling and batching": "compile export vmap custom",
    "Devices and dtypes": "devices dtypes promotion type_info conversion",
    "Saving and printing": "save_load printing",
    "Errors and warnings": "errors",
}
# Where the topic of a name's module would mislead.
TOPIC_OF_NAME = {"clone": "Creating tensors", "CannotShare": "Errors and warnings"}
NOTICE = "<!-- Written by docs/make_reference.py from the docstrings. Edit those. -->\n"


def public_members(owner):
    """Return the functions, classes and properties of a module or class, with their aliases."""
    names = dir(owner) if owner is lucid else getattr(owner, "__all__", None) or vars(owner)
    members = {}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(owner, name)
        if (callable(member) or isinstance(member, property)) and member.__doc__:
            members.setdefault(member, []).append(name)
    return members


def call_form(name, member):
    """Return how a member is called, without annotations."""
    if isinstance(member, property) or (inspect.isclass(member) and issubclass(member, Exception)):
        return name
    try:
        parameters = inspect.signature(member).parameters.values()
    except ValueError:
        return name
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return name + re.sub(r"<.*?>", "...", str(inspect.Signature(bare)))


def entry(names, member, prefix=""):
    """Return the Markdown for one member."""
    name = member.__name__ if getattr(member, "__name__", None) in names else names[0]
    text = re.sub(r"\n {8}", " ", inspect.getdoc(member))
    text = re.sub(r"\n {4}(\*{0,2}\w+): ", r"\n- `\1`: ", text.replace("Args:", ""))
    aliases = ", ".join(f"`{each}`" for each in names if each != name)
    also = f" Also called {aliases}." if aliases else ""
    first, *rest = re.split(r"\n{2,}", text)
    return (
        "\n\n".join([f"**`{prefix}{call_form(name, member)}`**<br>\n{first}{also}", *rest]) + "\n"
    )


def topic(name, member):
    """Return the heading that a top-level member goes under."""
    source = defined_in[member].split(".")[-1]
    for heading, sources in TOPICS.items():
        if source in sources.split():
            return TOPIC_OF_NAME.get(name, heading)
    raise LookupError(f"add {source!r}, the module of lucid.{name}, to TOPICS")


def section(module_name):
    """Return the Markdown for one module. The top level is grouped by topic."""
    module = functools.reduce(getattr, module_name.split(".")[1:], lucid)
    groups = {heading: [] for heading in (TOPICS if module is lucid else [module_name])}
    for member, names in public_members(module).items():
        if module is lucid and member.__module__.startswith(("lucid.labeled", "builtins")):
            continue
        entries = groups[topic(names[0], member) if module is lucid else module_name]
        entries.append(entry(names, member))
        if inspect.isclass(member) and member is not lucid.Tensor:
            methods = public_members(member).items()
            entries += [entry(each, method, f"{names[0]}.") for method, each in methods]
    return "\n".join(f"## {name}\n\n" + "\n".join(entries) for name, entries in groups.items())


def other_names():
    """Return the Markdown for the top-level names that have no entry on their page."""

    def listed(kind):
        names = [name for name in dir(lucid) if isinstance(getattr(lucid, name), kind)]
        return ", ".join(f"`{name}`" for name in sorted(names) if not name.startswith("_"))

    return (
        f"## Other names\n\n- Dtypes: {listed(lucid.dtype)}.\n"
        f"- Constants: {listed(float | None)}.\n"
        "- `default_generator` is the `Generator` that draws use unless given another.\n"
        "- `Size` is `tuple`.\n"
        "- `Labels`, `TensorBlock`, `TensorMap`, `slice` and `slice_block` are those of "
        "[`lucid.labeled`](labeled.md).\n"
    )


def tensor_page():
    """Return the Markdown for `Tensor`: what only it has, and a list of the rest."""
    functions = public_members(lucid)
    members = public_members(lucid.Tensor.__base__) | public_members(lucid.Tensor)
    shared = [name for member in members if member in functions for name in members[member]]
    in_place = [n for m in members for n in members[m] if m.__doc__.endswith("into this tensor.")]
    own = [entry(names, m) for m, names in members.items() if names[0] not in shared + in_place]
    return "\n".join(
        [
            f"{inspect.getdoc(lucid.Tensor)}\n\n## Properties, and methods without a function\n",
            *[re.sub(r"\(input(, )?", "(", each, count=1) for each in own],
            f"## Methods that are also [functions](lucid.md)\n\n`{'`, `'.join(sorted(shared))}`\n",
            f"## In-place forms of those\n\n`{'`, `'.join(sorted(in_place))}`\n",
        ]
    )


def pages():
    """Return the text of each page, by file name."""
    texts = {"tensor.md": f"{NOTICE}\n# `lucid.Tensor`\n\n{tensor_page()}"}
    for name, modules in PAGES.items():
        title = ", ".join(f"`{module}`" for module in modules)
        texts[f"{name}.md"] = f"{NOTICE}\n# {title}\n\n" + "\n".join(map(section, modules))
    texts["lucid.md"] += f"\n{other_names()}"
    return texts


if __name__ == "__main__":
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text)
