"""Make the results of the small studies again: python experiments/make_results.py [NAME ...]

Each runs into gpzoo-results/NAME, where it resumes, and its metrics, summary and headline figure are copied to
results/NAME. README.md names the studies that have scripts of their own.
"""

import argparse
import shutil
import sys
from pathlib import Path

import gpzoo as gz

ROOT = Path(__file__).resolve().parents[1]
KEPT = ("metrics.csv", "summary.md", "headline.png")


def main() -> int:
    configs = {name: name for name in gz.zoo.experiments()}
    configs |= {name: ROOT / "experiments" / name / f"{name}.toml" for name in ("class_priors", "case_studies")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(configs)}")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(configs)):
        parser.error(f"no experiment is called {', '.join(unknown)}")
    gz.keep_compiled()
    status = 0
    for name in arguments.names or configs:
        study = gz.run(configs[name], out=ROOT / "gpzoo-results" / name, jobs=arguments.jobs, progress=True)
        print(f"{name}: {study.finding}", *study.failed, "", sep="\n", flush=True)
        status |= bool(study.failed)
        (ROOT / "results" / name).mkdir(parents=True, exist_ok=True)
        for file in KEPT:
            shutil.copyfile(study.out / file, ROOT / "results" / name / file)
    return status


if __name__ == "__main__":
    sys.exit(main())
