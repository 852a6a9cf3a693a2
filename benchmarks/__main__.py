import argparse
import importlib
import pkgutil
import subprocess
import sys

import benchmarks
from benchmarks import harness

SECTIONS = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in ("__main__", "causes", "coverage", "harness", "verdicts")
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--only", default="", help="time only the work whose label holds this")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    harness.only = options.only
    if len(options.sections) == 1:
        print(f"\n## {options.sections[0]}\n\n{harness.HEADER}")
        importlib.import_module(f"benchmarks.{options.sections[0]}").run()
    else:  # a process for each, so that none inherits another's heap or threads
        for section in options.sections or SECTIONS:
            command = [sys.executable, "-m", "benchmarks", section, "--only", options.only]
            subprocess.run(command, check=True)
