"""The site is built from the repository's root, so that the pages' relative links hold in both."""

from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

import cb_ppl

project, release = "cb-ppl", cb_ppl.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "docs/*.md", "notebooks/*.ipynb"]
html_theme, html_show_copyright, html_math_renderer = "furo", False, "mathml"
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
nb_execution_mode = "off"  # the tests run the notebooks
default_role = "literal"
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_custom_sections = [("Attributes", "params_style")]


def _formula(translator: Any, node: nodes.Element) -> None:
    """As MathML, which a browser draws with no script and no network."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def _foreign(app: Any, kind: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """What a class inherits from a framework is in that framework's reference."""
    code = getattr(member, "fget", None) or getattr(member, "wrapped", None) or member
    ours = str(getattr(code, "__module__", "")).startswith(("cb_ppl", "cb_models"))
    return skip or not ours or name.startswith("set_")


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (_formula, None), (_formula, None))
    app.connect("autodoc-skip-member", _foreign)
