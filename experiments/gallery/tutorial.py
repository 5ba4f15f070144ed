"""The pictures of the tutorial and the README, drawn by running their own code in an empty folder."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from _figure import save


def run(page):
    text = (Path(__file__).resolve().parents[2] / page).read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)), {})


run("docs/tutorial.md")
for number in plt.get_fignums():
    save(plt.figure(number), f"tutorial_{number}")
with plt.rc_context({"figure.figsize": (8, 2.6)}):
    run("README.md")
save(plt.gcf(), "readme")
