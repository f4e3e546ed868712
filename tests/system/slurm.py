"""Jobs of an ordinary user under a real Slurm."""
# test-alone: yes

import re
import shlex
import shutil
import unittest

import harness
from harness.build import SOURCE
from harness.hosts import Cluster
from harness.ordeal import Ordeal, contents_of
from harness.slurm import Slurm
from harness.workloads import LAMMPS, LONGEST_RUN


class UnderSlurm(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = Cluster(harness.Build.current())
        cls.addClassCleanup(cluster.close)
        cls.slurm = Slurm(cluster)

    def test_srun_and_the_end_of_an_allocation(self):
        job = self.job(ranks=3, ordinary_user=True)
        self.slurm.admit(job)
        job.launch_with(*job.launch_line())
        job.wait_at(1)
        job.stop()

        # From mpirun to srun, in an allocation that ends sooner than a time limit, in minutes, could.
        granted = job.spawn("salloc", "--no-shell", "--ntasks=3", "--time=10").expect_exit(0)
        number = re.search(r"allocation (\d+)", granted)[1]
        self.slurm.run("scontrol", "update", f"JobId={number}", "EndTime=now+6")
        job.launch_with(*self.slurm.srun_line(job, f"--jobid={number}")).expect_exit(harness.EXIT_STOPPED)
        self.assertEqual([checkpoint["id"] for checkpoint in job.checkpoints()], [1, 2])

        job.launch_with(*self.slurm.srun_line(job, "--job-name=last"))
        job.wait_until_running()
        number = self.slurm.run("squeue", "--noheader", "--name=last", "--format=%i").strip()
        job.spawn("scancel", "--signal=USR2", number).expect_exit(0)
        job.wait_for_checkpoint(2)
        job.finish()

    def test_run_supplies_the_library_through_srun(self):
        job = self.job(ordinary_user=True)
        self.slurm.admit(job)
        plugin = self.slurm.srun_line(job)[1]
        for options in ([], [f"--export=TMPDIR={job.root / 'tmp'},PATH"]):
            job.launch_with(job.build.command, "run", "--no-requeue", "--dir", job.dir, "--",
                            "srun", plugin, "--ntasks=2", *options,
                            "/usr/bin/env", f"TEST_BOARD={job.rank_variables()['TEST_BOARD']}", *job.line)
            job.wait_at(1)
            job.wait_until_running()
            if not options:
                job.stop()
        job.finish()

    @unittest.skipUnless(harness.Build.current().mpi == "mpich", "it has no MPI, so once is enough")
    def test_a_pipeline_without_mpi_goes_through_two_allocations(self):
        job = self.adopt(Ordeal("pipeline.sh", ordinary_user=True, env={"CKPT_ON_SIGNAL": "stop"}))
        expected = job.plain_results()
        self.slurm.admit(job)
        output = job.root / "slurm.out"
        script = job.root / "job.sbatch"
        script.write_text(f"#!/bin/sh\nexec {shlex.join([str(job.build.command), 'run', '--', *job.line])}\n")
        number = job.spawn("sbatch", "--parsable", "--requeue", f"--output={output}", "--open-mode=append",
                           script, env=job.rank_variables()).expect_exit(0).strip()
        job.release(1)
        self.wait_for(number, lambda _: output.exists() and "@at 2" in output.read_text())
        job.spawn("scancel", "--batch", "--signal=USR2", number).expect_exit(0)
        self.wait_for(number, lambda fields: fields["Restarts"] == "1")
        for point in (2, 3, 4):
            job.release(point)
        self.wait_for(number, lambda fields: fields["JobState"] == "COMPLETED")
        self.assertEqual(len(set(re.findall(r"@at \d (\w+)", output.read_text()))), 1)
        self.assertEqual(contents_of(job.work), expected)

    @unittest.skipUnless(harness.Build.current().mpi == "openmpi", "Debian builds LAMMPS for Open MPI")
    def test_the_example_carries_lammps_through_three_allocations(self):
        plain = LAMMPS.plain(self.build)
        with LAMMPS.job(self.build, ordinary_user=True) as job:
            self.slurm.admit(job)
            script = shutil.copy(SOURCE / "examples" / "lammps.sbatch", job.work)
            variables = {**job.env, "PREFIX": str(job.build.directory), "OMPI_MCA_mpi_yield_when_idle": "1"}
            submission = job.spawn("sbatch", "--parsable", script, *job.line[1:], env=variables)
            number = submission.expect_exit(0).strip()
            output = job.work / f"slurm-{number}.out"
            try:
                for allocation, share in enumerate((0.2, 0.55)):
                    self.wait_for(number, lambda _: LAMMPS.progress(job) >= share * plain["progress"])
                    self.assertEqual(self.slurm.describe(number)["Restarts"], str(allocation))
                    job.spawn("scancel", "--batch", "--signal=USR2", number).expect_exit(0)
                    self.wait_for(number, lambda fields: fields["Restarts"] == str(allocation + 1))
                self.wait_for(number, lambda fields: fields["JobState"] == "COMPLETED")
            except AssertionError:
                print(output.read_text())
                raise
            self.assertEqual(self.slurm.describe(number)["Restarts"], "2")
            self.assertNotEqual(output.stat().st_uid, 0)
            self.assertEqual(output.read_text().count("Created 1728 atoms"), 1)
            self.assertEqual(LAMMPS.result(job.work), plain["result"])

    def submit(self, job, *options, before="", after=""):
        """A script that runs the job under `run` and srun. Returns its number and its output."""
        line = shlex.join(map(str, [job.build.command, "run", "--", *self.slurm.srun_line(job)]))
        (job.work / "script").write_text(f"#!/bin/sh\n{before} {line}\n{after}\n")
        submission = job.spawn("sbatch", "--parsable", f"--ntasks={job.ranks}", "--open-mode=append",
                               "--output=output", *options, "script")
        number = submission.expect_exit(0).strip()
        output = job.work / "output"
        self.wait_for(number, lambda _: output.exists())
        self.wait_for(number, lambda _: output.read_text().count("@test storm") == job.ranks)
        return number, output

    def test_a_cancelled_job_is_saved_first(self):
        job = self.job(ordinary_user=True)
        self.slurm.admit(job)
        holds = job.hold("writer.dumping")
        number, output = self.submit(job, before="exec")
        job.spawn("scancel", number).expect_exit(0)
        holds.wait("writer.dumping", 1)
        holds.release_all()
        self.wait_for(number, lambda fields: fields["JobState"] == "CANCELLED")
        self.assertIn("before its SIGTERM", output.read_text())
        job.launch_with(*self.slurm.srun_line(job)).wait_for("from checkpoint 1")
        job.release()
        job.launch.expect_exit(0)

    def test_the_line_after_run_waits_for_the_last_allocation(self):
        job = self.job(ordinary_user=True)
        self.slurm.admit(job)
        number, output = self.submit(job, "--requeue", after='echo "summary of $?"')
        job.command("checkpoint", "--stop").expect_exit(0)
        job.release()
        self.wait_for(number, lambda fields: fields["JobState"] == "COMPLETED")
        self.assertEqual(re.findall("summary of .*", output.read_text()), ["summary of 0"])

    def wait_for(self, number, condition):
        def probe():
            fields = self.slurm.describe(number)
            met = condition(fields)
            self.assertTrue(met or fields["JobState"] not in ("FAILED", "COMPLETED"), fields)
            return met

        harness.wait_until(probe, f"Slurm's job {number}", LONGEST_RUN, longest_pause=0.2)


if __name__ == "__main__":
    harness.main()
