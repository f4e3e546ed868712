"""Random job scripts, interrupted and run again, leave the directory that a plain run leaves."""

import harness
from harness.script_trial import try_script

# Seed 18 can meet a known fault: under SIGTERM, MPI_Abort waits for the launcher that `run` keeps stopped.
SEEDS = {"mpich": range(1, 14), "openmpi": (16, 17, *range(19, 24))}


class JobScripts(harness.TestCase):
    def test_generated_scripts(self):
        for seed in SEEDS[self.build.mpi]:
            with self.subTest(seed=seed):
                try_script(self.build, seed, ordinary_user=seed % 5 == 0)


if __name__ == "__main__":
    harness.main()
