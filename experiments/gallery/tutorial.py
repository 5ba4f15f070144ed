"""The tutorial's pictures, drawn by running the tutorial's own code in an empty folder."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from _figure import save

page = (Path(__file__).resolve().parents[2] / "docs" / "tutorial.md").read_text("utf-8")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {})
for number in plt.get_fignums():
    save(plt.figure(number), f"tutorial_{number}")
