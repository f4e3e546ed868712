"""Random job scripts, interrupted and run again, leave the directory that a plain run leaves."""
# test-once: yes

import harness
from harness.script_trial import try_script

SEEDS = {"mpich": range(1, 14), "openmpi": range(16, 24)}


class JobScripts(harness.TestCase):
    def test_generated_scripts(self):
        for seed in SEEDS[self.build.mpi]:
            with self.subTest(seed=seed):
                try_script(self.build, seed, ordinary_user=seed % 5 == 0)


if __name__ == "__main__":
    harness.main()
