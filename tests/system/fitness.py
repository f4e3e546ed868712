"""A job that could not be saved, or could not resume, stops before it has done any work."""

import unittest

import harness


class Fitness(harness.TestCase):
    def expect_refusal(self, job, *texts):
        output = job.launch.expect_exit(1)
        for text in texts:
            self.assertEqual(output.count(text), 1, output)
        self.assertEqual(job.announcements(), [])
        self.assertFalse(job.dir.exists())

    def test_a_criu_that_cannot_start_and_run_does_not_try_again(self):
        job = self.job(env={"CKPT_CRIU": "/bin/false"})
        job.launch_with(self.build.command, "run", "--", *job.launch_line())
        self.expect_refusal(job, "false dump) exited with 1", "unset CKPT_CRIU")

    def test_an_interval_without_a_directory(self):
        job = self.job(env={"CKPT_DIR": None, "CKPT_INTERVAL": "1h"})
        job.start()
        self.expect_refusal(job, "CKPT_INTERVAL is set but CKPT_DIR is not")

    def test_a_launcher_that_disagrees_with_mpi(self):
        job = self.job()
        job.start("env", "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=2", *job.line)
        self.expect_refusal(job, "this process is rank 0 of 2, but MPI takes it for rank 1 of 2")

    @unittest.skipUnless(harness.Build.current().mpi == "mpich", "an option of MPICH's launcher")
    def test_ranks_that_reach_their_launcher_by_a_port_resume(self):
        job = self.job()
        job.launcher_options = ["-pmi-port"]
        job.run()
        job.stop()
        job.resume()
        job.stop()
        job.resume()
        job.finish()


if __name__ == "__main__":
    harness.main()
