"""A short run of what tests/soak_programs.py does at length."""
# test-once: yes
# Its jobs run at idle priority, so any other test would starve them.
# test-alone: yes

import harness
from harness.random_programs import Tally, try_program


class RandomPrograms(harness.TestCase):
    def test_results_match_a_plain_run(self):
        for seed, ranks in ((1, 3), (4, 2)) if self.build.mpi == "mpich" else ((2, 5), (8, 2)):
            with self.subTest(seed=seed):
                try_program(self.build, seed, 3, Tally(), ranks)


if __name__ == "__main__":
    harness.main()
