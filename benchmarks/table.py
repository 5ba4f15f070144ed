"""Write the figures in results.json into the table of docs/performance.md."""

import json
import re
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"


def main():
    lines = ["| Case | Quantity | Measured |", "|---|---|---|"]
    for name, case in json.loads((HERE / "results.json").read_text(encoding="utf-8")).items():
        for index, row in enumerate(row for row in case["rows"] if row["verdict"] != "agree"):
            measured = row["measured"] + ("" if row["basis"] == "measured" else f" ({row['basis']})")
            cells = ["" if index else f"`{name}`", row["quantity"], measured]
            lines.append(f"| {' | '.join(cells)} |")
    table = "\n".join(lines)
    text = re.sub(
        r"(?s)(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: table + "\n", PAGE.read_text(encoding="utf-8")
    )
    PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
