"""What a launch does with its settings and its directory, and how a job ends."""

import signal
import subprocess

import harness


class Refusals(harness.TestCase):
    def expect_refusal(self, launch, text):
        output = launch.expect_failure(text)
        self.assertEqual(output.count("ckptpmpi: error"), 1, output)
        self.assertNotIn("@test begin", output)

    def test_an_unreadable_setting_is_named_once(self):
        self.expect_refusal(self.job(ranks=3).start(env={"CKPT_INTERVAL": "often"}), "CKPT_INTERVAL='often'")

    def test_a_directory_that_cannot_be_made(self):
        job = self.job()
        (job.root / "file").touch()
        job.dir = job.root / "file" / "ckpt"
        self.expect_refusal(job.start(), str(job.root / "file"))

    def test_ranks_that_disagree_about_the_directory(self):
        job = self.job()
        for change, text in (("unset CKPT_DIR", "not for this one"), ("CKPT_DIR=other", "not the directory")):
            script = f'[ "$PMI_RANK$OMPI_COMM_WORLD_RANK" = 0 ] || {change}; exec "$0"'
            self.expect_refusal(job.start("sh", "-c", script, *job.line), text)

    def test_a_missing_criu(self):
        self.expect_refusal(self.job().start(env={"CKPT_CRIU": "/no/such/criu"}), "/no/such/criu")

    def test_unfinished_work_is_never_started_over(self):
        job = self.job()
        job.run()
        job.stop()
        self.expect_refusal(job.start(ranks=3), "with 2 ranks")
        self.expect_refusal(job.start(*job.line, "1"), "another job")
        job.resume()
        job.finish()


class Signals(harness.TestCase):
    def test_without_a_directory_the_signal_only_says_why(self):
        job = self.job(env={"CKPT_DIR": None, "CKPT_INTERVALL": "1"})
        job.run()
        job.signal(rank=1)
        job.launch.wait_for("CKPT_DIR is not set")
        job.finish()
        self.assertEqual(job.output.count("Did you mean CKPT_INTERVAL?"), 1)

    def test_a_signal_before_mpi_init_is_kept(self):
        job = self.job()
        holds = job.hold("init.entered")
        job.start()
        holds.wait("init.entered", rank=1).process.signal(signal.SIGUSR2)
        holds.release_all()
        job.wait_for_checkpoint()
        job.finish()

    def test_a_chosen_signal_stops_each_launch_once(self):
        job = self.job(env={"CKPT_SIGNAL": "term, usr1", "CKPT_ON_SIGNAL": "Stop"})
        job.run()
        for number in (signal.SIGTERM, signal.SIGUSR1):
            ranks = [job.launch.rank(rank) for rank in range(job.ranks)]  # the first signal ends them all
            for process in ranks:
                process.signal(number)
            self.assertNotIn("BAD TERMINATION", job.launch.expect_exit(75))
            job.resume()
        job.finish()
        self.assertEqual([checkpoint["id"] for checkpoint in job.checkpoints()], [1, 2])


class Endings(harness.TestCase):
    def test_a_stop_that_fails_lets_the_job_run_on(self):
        job = self.job()
        holds = job.hold("writer.started")
        job.run()
        stop = job.command("checkpoint", "--stop")
        holds.wait("writer.started", rank=1).process.signal(signal.SIGKILL)
        stop.expect_failure("rank 1")
        holds.release_all()
        job.finish()
        self.assertEqual(job.checkpoints(), [])

    def test_a_finished_job_is_skipped_or_run_again(self):
        job = self.job()
        job.dir = job.root / "ré sumé {}%s"
        job.run()
        job.stop()
        job.resume()
        job.finish()
        job.forget()
        skipped = job.start(env={"CKPT_IF_FINISHED": "skip"}).expect_exit(0)
        self.assertEqual((skipped.count("already finished"), skipped.count("@test")), (1, 0))
        job.run()
        job.finish()

    def test_a_wrapper_script_is_not_taken_for_the_job(self):
        job = self.job()
        job.line = ["sh", "-c", '/bin/true && "$0"; exit $?', *job.line]
        job.run()
        job.stop()
        job.resume()
        job.finish()


class Library(harness.TestCase):
    def test_no_cxx_symbol_is_exported(self):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", self.build.library], text=True)
        names = [line.split()[-1] for line in listing.splitlines()]
        self.assertIn("ckpt_checkpoint", names)
        self.assertEqual([name for name in names if name.startswith(("_Z", "ZSTD", "XXH"))], [])


if __name__ == "__main__":
    harness.main()
