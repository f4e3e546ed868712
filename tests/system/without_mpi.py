"""Jobs that have no MPI at all, under `ckptpmpi run`."""
# test-once: yes

import re
import shlex
import signal

import harness
from harness.ordeal import PYTHON, Ordeal


class Programs(harness.TestCase):
    def undergo(self, *line, **options):
        self.adopt(Ordeal(*line, ordinary_user=True, **options)).undergo()

    def test_python(self):
        self.undergo(PYTHON, "train.py")

    def test_threads(self):
        self.undergo("threaded")

    def test_r(self):
        self.undergo("/usr/bin/Rscript", "train.R")

    def test_perl(self):
        self.undergo("/usr/bin/perl", "train.pl")

    def test_a_shell_pipeline(self):
        self.undergo("pipeline.sh")

    def test_a_pool(self):
        self.undergo(PYTHON, "pool.py", "spawn")

    def test_what_the_kernel_keeps_between_relatives(self):
        self.undergo(PYTHON, "kin.py")


class Control(harness.TestCase):
    def training(self, **options):
        job = self.adopt(Ordeal(PYTHON, "train.py", **options))
        self.expected = job.plain_results()
        return job

    def processes_of(self, job):
        """`run`, the head and the program."""
        return [each for each in job.launch.processes() if "".join(each.arguments).endswith("train.py")]

    def finish(self, job):
        job.env = {name: value for name, value in job.env.items() if not name.startswith("CKPT_")}
        job.go().wait_for("resuming")
        job.expect_results(self.expected)

    def test_the_signal_to_run_to_the_head_or_to_the_program(self):
        job = self.training()
        job.go_to(1)
        processes = self.processes_of(job)
        self.assertEqual(len(processes), 3)
        for number, process in enumerate(processes):
            process.signal(signal.SIGUSR2)
            job.wait_for_checkpoint(number)
        job.kill()
        self.finish(job)

    def test_an_interval_and_a_time_limit(self):
        job = self.training()
        job.env.update(CKPT_INTERVAL="0.2s", CKPT_WALLTIME="2s")
        job.go().expect_exit(harness.EXIT_STOPPED)
        self.assertGreater(job.checkpoints()[-1]["id"], 1)
        self.finish(job)

    def test_sigterm_to_every_process_saves_a_pipeline_first(self):
        job = self.adopt(Ordeal("pipeline.sh"))
        self.expected = job.plain_results()
        job.go_to(1)
        before = job.launch.processes()
        job.checkpoint()
        # One that is just starting would die of it, and the job would then rightly not be saved.
        for process in set(before) & set(job.launch.processes()):
            process.signal(signal.SIGTERM)
        job.launch.expect_failure("checkpoint 2 is durable")
        self.finish(job)

    def test_a_crash_is_relaunched_from_the_checkpoint(self):
        job = self.training()
        job.go_to(1)
        job.checkpoint()
        self.processes_of(job)[-1].signal(signal.SIGKILL)
        job.launch.wait_for("(?s)status 137; relaunch 1.*from checkpoint 1")
        job.expect_results(self.expected)

    def test_the_commands(self):
        job = self.training()
        job.go_to(1)
        job.stop()
        job.verified()
        self.assertIn("@at 1", job.command("output").expect_exit(0))
        job.launch_with(job.build.command, "restart", job.dir, env=job.rank_variables({"CKPT_DIR": None}))
        job.expect_results(self.expected)
        self.assertIn("finished", job.command("status").expect_exit(0))

    def test_other_arguments_are_another_job(self):
        job = self.training()
        job.go_to(1)
        job.stop()
        job.line.append("--other")
        job.go().expect_failure("another job")
        job.line.pop()
        self.finish(job)

    def test_the_status_and_the_standard_streams_are_the_programs(self):
        job = self.adopt(Ordeal("/bin/sh", "-c", "tr a-z A-Z; exit 3"))
        line = 'echo text | "$0" run --max-restarts 0 -- "$@" >printed'
        job.launch_with("sh", "-c", line, job.build.command, *job.line, env=job.rank_variables())
        job.launch.expect_exit(3)
        self.assertEqual((job.work / "printed").read_text(), "TEXT\n")

    def test_a_finished_step_is_skipped_until_its_input_or_a_variable_changes(self):
        first = ("import os; print(open('in' + 'put').read(), os.getenv('EZIS'[::-1]), os.urandom(8).hex(),"
                 " file=open('result', 'w'))")
        job = self.adopt(Ordeal(PYTHON, "train.py"))
        script = job.root / "job.sh"
        run = [str(job.build.command), "run", "--"]
        script.write_text(f"{shlex.join([*run, PYTHON, '-c', first])} && {shlex.join([*run, *job.line])}")
        results = []
        for text, size in (("old", "1"), (None, "1"), ("newer", "1"), (None, "2")):
            if text:
                (job.work / "input").write_text(text)
            job.launch_with("sh", script, env=job.rank_variables({"SIZE": size})).wait_for("@at 1")
            job.launch.close()
            results.append((job.work / "result").read_text())
        self.assertEqual(results[0], results[1])
        self.assertEqual([result.split()[:2] for result in results[2:]], [["newer", "1"], ["newer", "2"]])

    def test_the_api(self):
        job = self.adopt(Ordeal("serial_caller"))
        said = re.findall(r"(?m)^(?:hook|got) (\w+)", job.go().expect_exit(0))
        self.assertEqual(said, ["before", "restart", "1"])  # what it printed after the cut is taken back
        self.assertIn("status 3; relaunch 1", job.output)

    def test_ranks_of_a_launcher(self):
        in_own_directory = 'own=$PMI_RANK$OMPI_COMM_WORLD_RANK; mkdir "$own" && cd "$own" && exec "$@"'
        self.adopt(Ordeal("/bin/sh", "-c", in_own_directory, "sh", PYTHON, "train.py", ranks=3)).undergo()


class Launchers(harness.TestCase):
    def drive(self, restores_driver):
        """A program turns out to launch an MPI job, which is then the one that is saved."""
        job = self.job()
        programs = harness.build.SOURCE / "tests/programs/members"
        environment = {**job.rank_variables({"LD_PRELOAD": None}), "PYTHONPATH": str(programs),
                       "PYTHONDONTWRITEBYTECODE": "1"}
        line = [job.build.command, "run", "--", PYTHON, programs / "driver.py", *job.launch_line()]
        job.launch_with(*line, env=environment)
        job.wait_until_running()
        if restores_driver:
            job.stop()
            job.launch_with(*line, env=environment).wait_for("resuming 1 rank ")
        job.release(9)
        job.wait_at(1)
        job.stop()
        job.launch_with(*line, env=environment).wait_for("resuming 2 ranks")
        job.finish()

    def test_a_program_that_launches_ranks(self):
        self.drive(restores_driver=False)

    def test_one_that_does_so_after_a_restart(self):
        self.drive(restores_driver=True)


if __name__ == "__main__":
    harness.main()
