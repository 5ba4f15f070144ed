"""Measure gpzoo against its speed, memory and accuracy targets. Run it on an idle machine.

Prints a Markdown table as it goes and updates results.csv after each case. The exit status is 1 if a case could not
be measured or its contestants disagree; a missed target is a result, not an error.
"""

import argparse
import datetime
import inspect
import sys
import time
import traceback
from pathlib import Path

import commits
import machine
import pandas as pd
from cases import CASES
from harness import Bench, Skip

RESULTS = Path(__file__).with_name("results.csv")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="the cases to run (default: all)")
    parser.add_argument("--list", action="store_true", help="list the cases, with their expected time on two cores")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--smoke", action="store_true", help="check the harness on tiny problems, and write nothing")
    length.add_argument("--full", action="store_true", help="no time boxes and no shortened runs")
    parser.add_argument("--commit", help="measure that commit of gpzoo in place of this checkout, and write nothing")
    parser.add_argument(
        "--patience", type=float, default=120, metavar="SECONDS", help="the time box for slow baselines (default: 120)"
    )
    parser.add_argument(
        "--peer-python",
        default=sys.executable,
        metavar="PYTHON",
        help="the interpreter for new peer environments, which must be 3.12 or later",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no case is called {', '.join(unknown)}. The cases are {', '.join(CASES)}")
    if not options.patience > 0:
        parser.error("--patience must be above 0")
    return options


def save(bench, commit, load):
    """Replace the case's rows in results.csv, and leave the text of the other cases' rows as it is."""
    new = pd.DataFrame(bench.rows).assign(
        value=[f"{row.value:.5g}" for row in bench.rows],
        commit=commit,
        date=datetime.date.today().isoformat(),
        machine=machine.describe(),
        load=load,
        software=machine.describe_software(bench.software),
    )
    new.insert(0, "case", bench.name)
    old = pd.read_csv(RESULTS, dtype=str, keep_default_na=False)
    rows = [new if name == bench.name else old[old["case"] == name] for name in CASES]
    partial = RESULTS.with_suffix(".partial")
    pd.concat(rows).to_csv(partial, index=False)
    partial.replace(RESULTS)


def run_case(name, options):
    """Run and save a case, and return whether it ran, or was skipped, without a fault."""
    bench = Bench(name, options)
    commit = commits.name(options.commit)
    load = machine.load()
    start = time.perf_counter()
    try:
        CASES[name].function(bench)
    except Skip as reason:
        print(f"| {name} | {reason} | | | | skipped |", flush=True)
        return True
    except Exception:
        traceback.print_exc()
        print(f"| {name} | see standard error | | | | FAILED |", flush=True)
        return False
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    if not options.smoke and not options.commit:
        save(bench, commit, load)
    return all(row.verdict != "DISAGREE" for row in bench.rows)


def main():
    options = parse_options()
    names = options.cases or list(CASES)
    if options.list:
        for name in names:
            print(f"{name:18} {CASES[name].seconds:4} s  {inspect.getdoc(CASES[name].function).splitlines()[0]}")
        print(f"{'in all':18} {sum(CASES[name].seconds for name in names) / 60:4.0f} min")
        return 0
    if options.smoke:
        print("A smoke run: the problems are tiny, so the figures mean nothing.\n")
    print("| Case | Quantity | Measured | Basis | Target | Verdict |\n|---|---|---|---|---|---|", flush=True)
    sound = [run_case(name, options) for name in names]
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main())
