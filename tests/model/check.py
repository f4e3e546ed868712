#!/usr/bin/env python3
"""Checks cut.pml with Spin: it must hold as it is, and fail without any one of its rules."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Optional

HERE = Path(__file__).resolve().parent
SPLIT = "assertion violated"
NO_CUT = "acceptance cycle"

# Each rule, and what Spin must find without it.
RULES = {
    "FENCE": (SPLIT, NO_CUT),
    "FORCING": (SPLIT,),
    "SECOND_LOOK": (SPLIT,),
    "COMMITS": (NO_CUT,),
    "UNANIMITY": (SPLIT, NO_CUT),
    "BEHIND_BY_VOTES": (NO_CUT,),
    "STARTING_PUT_OFF": (SPLIT, NO_CUT),
    "REPEATABLE": (SPLIT, NO_CUT),
    "PUSHES": (NO_CUT,),
    "LOWERING": (NO_CUT,),
    "REPEAT_CHECK": (SPLIT,),
    "FINISHING": (SPLIT,),
    "WITHDRAWAL": (NO_CUT,),
}
# Only these need a cut that is lowered at any moment. The others fail sooner without one.
OF_LOWERED_CUTS = {"REPEAT_CHECK", "FINISHING", "WITHDRAWAL"}


def verify(without: Optional[str]) -> str:
    """Returns the verifier's report."""
    with tempfile.TemporaryDirectory(prefix="ckpt-model-") as scratch:
        def run(*line: str) -> str:
            done = subprocess.run(line, cwd=scratch, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(f"{' '.join(line)} failed:\n{done.stdout}{done.stderr}")
            return done.stdout

        for source in HERE.glob("*.pml"):
            shutil.copy(source, scratch)
        mutation = [f"-DWITHOUT_{without}", f"-DLOWERS={int(without in OF_LOWERED_CUTS)}"]
        run("spin", *(mutation if without else []), "-a", "cut.pml")
        run("cc", "-O0" if without else "-O1", "-w", "-DNFAIR=3", "-DNOREDUCE", "-o", "pan", "pan.c")
        return run("./pan", "-a", "-f", "-n", "-m200000", "-w22")


def main() -> None:
    if shutil.which("spin") is None:
        sys.exit("spin is not installed; run ci/setup")
    for without in sys.argv[1:] or [None, *RULES]:
        report = verify(without)
        fault = re.search(r"^pan:1: (.*)", report, re.MULTILINE)
        states = re.search(r"(\S+) states, stored", report)
        if without is None:
            cut_short = re.search("too small|not completed", report)
            if fault or cut_short or not states or "errors: 0" not in report:
                sys.exit(f"the model does not hold:\n{report}")
            print(f"the model holds in all {states[1]} states", flush=True)
        elif fault and fault[1].startswith(RULES[without]):
            print(f"without {without}: {fault[1][:70]}", flush=True)
        else:
            sys.exit(f"without {without} Spin should find {' or '.join(RULES[without])}:\n{report}")


if __name__ == "__main__":
    main()
