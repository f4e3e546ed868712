"""Parallel HDF5, through h5py, writes the same file with restarts as without the library.

test-mpi: openmpi
"""

from pathlib import Path

import harness

PYTHON = Path("/usr/bin/python3")

# Keeps one file open, and opens another anew in each step. Waits before each step until the test allows it.
PROGRAM = """
import os
import time

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
held = h5py.File("held.h5", "w", driver="mpio", comm=world)
total = held.create_dataset("total", (world.size, 50000), "f8", track_times=False)
frames = held.create_dataset("frames", (0, world.size), "f8", maxshape=(None, world.size), chunks=(2, 1),
                             track_times=False)
total[world.rank] = 1
for step in range(1, 6):
    world.Barrier()
    if world.rank == 0:
        print(f"before step {step}", flush=True)
    while not os.path.exists(f"allow.{step}"):
        time.sleep(0.01)
    total[world.rank] = total[world.rank] * 1.5 + step + world.rank
    frames.resize(step, axis=0)
    with frames.collective:
        frames[step - 1, world.rank:world.rank + 1] = total[world.rank, :1]
    held.flush()
    with h5py.File("reopened.h5", "r+" if step > 1 else "w", driver="mpio", comm=world) as reopened:
        reopened.create_dataset(str(step), (world.size,), "f8", track_times=False)[world.rank] = step
held.close()
"""


class ParallelHdf5(harness.TestCase):
    def writer(self, **options):
        job = self.job(PYTHON, "writer.py", **options)
        (job.work / "writer.py").write_text(PROGRAM)
        return job

    def allow(self, job, *steps):
        for step in steps:
            (job.work / f"allow.{step}").touch()

    def run_up_to(self, job, step):
        self.allow(job, *range(1, step))
        job.wait_until(lambda: f"before step {step}" in job.launch.output, f"step {step}")

    def test_stopped_and_then_killed_after_a_checkpoint(self):
        plain = self.writer(preload=False)
        self.allow(plain, 1, 2, 3, 4, 5)
        plain.start().expect_exit(0)

        job = self.writer()
        job.start()
        self.run_up_to(job, 2)
        job.stop()
        job.resume()
        self.run_up_to(job, 3)
        job.checkpoint()
        self.run_up_to(job, 5)
        job.kill()
        self.allow(job, 5)
        job.start().expect_exit(0)

        self.assertIn("rolled 2 files back", job.launch.output)
        self.assertNotIn("warning", job.output)
        self.assertEqual(job.output.count("before step 1"), 1)
        for name in ("held.h5", "reopened.h5"):
            self.assertTrue((job.work / name).read_bytes() == (plain.work / name).read_bytes(), name)


if __name__ == "__main__":
    harness.main()
