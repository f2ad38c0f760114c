"""Users' own methods, as files."""

import shutil
import textwrap

from tests.support.commands import ROOT


def copy_example(folder):
    """Copy examples/my_module.py, whose method is `my_module:MyMethod`."""
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copy(ROOT / "examples" / "my_module.py", folder)


def write_method(folder, body, module="mine"):
    """Write a module whose class `Mine`, named "mine", has this body. Return the entry for `methods`."""
    folder.mkdir(parents=True, exist_ok=True)
    head = "import numpy as np\nimport jttm\n\n\nclass Mine(jttm.Method):\n    name = 'mine'\n"
    (folder / f"{module}.py").write_text(head + textwrap.indent(textwrap.dedent(body), "    ") + "\n")
    return f"{module}:Mine"


def register(site, name, target, package="mine"):
    """Write the metadata of an installed package that registers a method."""
    metadata = site / f"{package}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[jttm.methods]\n{name} = {target}\n")
