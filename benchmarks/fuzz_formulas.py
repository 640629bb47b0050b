"""Build hostile untrusted formulas: python -m benchmarks.fuzz_formulas [seconds] [seed]

Each must reach only the functions that the manual lists, and end soon in a model or a ValueError.
"""

import random
import sys
import time

from tests.models.regression.formula.formulas import hostile
from tests.models.regression.formula.fuzzing import NAMES, build_untrusted

SLOW = 2.0
"""In CPU seconds."""

if __name__ == "__main__":
    duration = float(sys.argv[1]) if sys.argv[1:] else 600.0
    rng = random.Random(int(sys.argv[2]) if sys.argv[2:] else 0)
    count, built, faults, slowest = 0, 0, 0, (0.0, "")
    end = time.process_time() + duration
    while time.process_time() < end:
        formula, count = hostile(rng, NAMES), count + 1
        try:
            seconds, is_built, unknown = build_untrusted(formula)
            assert not unknown, f"reached {unknown}"
            assert seconds < SLOW, f"took {seconds:.1f} s"
        except Exception as error:
            faults += 1
            print(f"{error!r:.200} in {formula!r:.300}", flush=True)
            continue
        built, slowest = built + is_built, max(slowest, (seconds, formula))
    print(f"{count:,} formulas, {built:,} built, {faults} faults")
    print(f"the slowest took {slowest[0]:.2f} s: {slowest[1]!r:.200}")
    sys.exit(bool(faults))
