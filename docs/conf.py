"""The site is built from the repository's root, so that the pages' relative links hold in both."""

from dataclasses import fields
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

import cb_ppl

project = "cb-ppl"
release = cb_ppl.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/reference/*.md", "notebooks/*.ipynb"]
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_math_renderer = "mathml"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # the tests run the notebooks
default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autosummary_generate = False
add_module_names = False
toc_object_entries_show_parents = "hide"
napoleon_custom_sections = [("Attributes", "params_style")]


def _formula(translator: Any, node: nodes.Element) -> None:
    """Write it as MathML, which a browser draws with no script and no network."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    mathml = convert(node.astext(), display=display)
    translator.body.append(mathml.replace("<mi>&#x0007E;</mi>", "<mo>∼</mo>"))  # a relation
    raise nodes.SkipNode


def _foreign(app: Any, kind: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """What a class inherits from a framework is in that framework's reference."""
    code = getattr(member, "fget", None) or getattr(member, "wrapped", None) or member
    ours = str(getattr(code, "__module__", "")).startswith(("cb_ppl", "cb_models"))
    return skip or not ours or name.startswith("set_")


def _index(app: Any, kind: str, name: str, module: Any, options: Any, lines: list[str]) -> None:
    """Open a module's page with a table of its public names."""
    if kind == "module":
        lines += ["", ".. autosummary::", "   :nosignatures:", ""]
        lines += [f"   {member}" for member in module.__all__]
        lines.append("")


def _settings(app: Any, kind: str, name: str, obj: Any, options: Any, lines: list[str]) -> None:
    """List the VAE's settings with the text of `--help`."""
    if name == "cb_models.vae.Settings":
        lines += ["", *(f":param {one.name}: {one.metadata['help']}" for one in fields(obj)), ""]


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (_formula, None), (_formula, None))
    app.connect("autodoc-process-docstring", _index)
    app.connect("autodoc-process-docstring", _settings)
    app.connect("autodoc-skip-member", _foreign)
