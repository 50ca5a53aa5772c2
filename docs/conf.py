"""Sphinx settings. Nothing here needs the network."""

from importlib.metadata import version as installed_version
from importlib.util import find_spec

project = "ffccrf"
author = copyright = "The ffccrf developers"
release = installed_version("ffccrf")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
html_theme = "furo"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
# A warning in a notebook fails a build with -W.
nb_output_stderr = "warn"

default_role = "literal"
# The manual builds without the extra.
autodoc_mock_imports = [] if find_spec("torch") else ["torch"]
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
