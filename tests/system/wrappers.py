"""A stop ends the scripts between the launcher and the program, and the job still exits with 75."""

import sys

import harness

SHELL = '"$@"; echo "summary of $?"'
PYTHON = "import subprocess, sys; print('summary of', subprocess.call(sys.argv[1:], close_fds=False))"


class Wrappers(harness.TestCase):
    def stop_twice_and_finish(self, job, *wrapper):
        job.line = [*wrapper, *job.line]
        job.run()
        job.stop()
        job.resume()
        job.stop()
        self.assertNotIn("summary", job.output)
        job.resume()
        job.finish()

    def test_a_shell_script_below_a_command_that_waits(self):
        job = self.job(ordinary_user=True)
        self.stop_twice_and_finish(job, "timeout", "1000", "sh", "-c", SHELL, "sh")
        self.assertEqual(job.output.count("summary of 0"), job.ranks)

    def test_a_python_script(self):
        job = self.job()
        self.stop_twice_and_finish(job, sys.executable, "-c", PYTHON)
        self.assertEqual(job.output.count("summary of 0"), job.ranks)

    def test_a_command_that_merely_waits_sees_the_status(self):
        job = self.job(ranks=1)
        job.line = ["/usr/bin/time", "--format=status %x", "--output=timed", *job.line]
        job.run()
        job.stop()
        self.assertIn("status 75", (job.work / "timed").read_text())


if __name__ == "__main__":
    harness.main()
