"""Slurm's limits on time and memory, with scripts in the place of its commands."""
# test-once: yes

import os
import time

import harness


class SlurmLimits(harness.TestCase):
    def allocation(self, job, end, accounting=""):
        """Returns the environment of a job whose time ends as the script `end` says."""
        configuration = f"JobAcctGatherType = jobacct_gather/linux\nJobAcctGatherParams = {accounting}"
        for name, text in (("squeue", f"echo 42 $({end})"), ("scontrol", f"echo '{configuration}'")):
            (job.root / name).write_text(f"#!/bin/sh\n{text}\n")
            (job.root / name).chmod(0o755)
        return {"SLURM_JOB_ID": "42", "PATH": f"{job.root}:{os.environ['PATH']}"}

    def test_a_time_limit_that_is_shortened(self):
        job = self.job(env={"SLURM_JOB_END_TIME": str(int(time.time()) + 3600)})
        slurm = self.allocation(job, "date +%s --date='1 second'")
        job.launch_with(self.build.command, "run", "--no-requeue", "--", *job.launch_line(), env=slurm)
        job.launch.expect_exit(harness.EXIT_STOPPED)
        job.resume()
        job.finish()

    def test_run_lets_one_dead_task_end_the_step_unless_the_user_objects(self):
        job = self.job()
        line = [self.build.command, "run", "--dir", job.dir, "--", "printenv", "SLURM_KILL_BAD_EXIT"]
        self.assertRegex(job.spawn(*line).expect_exit(0), "(?m)^1$")
        self.assertRegex(job.spawn(*line, env={"SLURM_KILL_BAD_EXIT": "0"}).expect_exit(0), "(?m)^0$")

    def test_snapshots_do_not_get_the_job_killed_for_its_memory(self):
        job = self.job("worker", 32)
        tight = {"SLURM_MEM_PER_CPU": "80", "SLURM_CPUS_ON_NODE": "2"}
        job.run({**self.allocation(job, "echo NONE", "OverMemoryKill"), **tight})
        job.command("checkpoint").expect_failure("Slurm would kill the job", "has 160 MiB")
        job.kill()
        job.forget()
        job.run({**self.allocation(job, "echo NONE", "OverMemoryKill,UsePss"), **tight})
        job.checkpoint()
        job.launch.wait_for("so it waits while checkpoint")
        job.kill()
        job.resume({**self.allocation(job, "echo NONE", "OverMemoryKill"), "SLURM_MEM_PER_NODE": "1000"})
        job.checkpoint()
        self.assertNotIn("so it waits", job.launch.output)
        job.finish()


if __name__ == "__main__":
    harness.main()
