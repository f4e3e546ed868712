"""What makes a job take a checkpoint, and how many it takes."""
# test-once: yes

import signal

import harness


class Triggers(harness.TestCase):
    def ids(self, job):
        return [checkpoint["id"] for checkpoint in job.checkpoints()]

    def test_a_signal_to_any_one_rank(self):
        job = self.job(ranks=3, env={"CKPT_KEEP": "9"})
        job.run()
        # A checkpoint is listed before it has ended on ranks other than 0, where a signal would join it.
        for rank in (2, 0):
            newest = max(self.ids(job), default=0)
            job.signal(rank)
            job.wait_for_checkpoint(newest)
        self.assertEqual(self.ids(job), [1, 2])
        job.kill()
        job.resume()
        job.signal(1)  # goes through the shepherd
        job.wait_for_checkpoint(2)
        job.finish()

    def test_signals_to_all_ranks_give_one_checkpoint(self):
        job = self.job(ranks=5, env={"CKPT_KEEP": "9"})
        holds = job.hold("writer.started")
        job.run()
        ranks = [job.launch.rank(rank) for rank in range(job.ranks)]
        for process in ranks:
            process.signal(signal.SIGUSR2)
        for rank in range(job.ranks):
            holds.wait("writer.started", rank)
        holds.release_all()
        job.wait_for_checkpoint()
        job.finish()
        self.assertEqual(len(holds.seen), job.ranks)
        self.assertEqual(self.ids(job), [1])

    def test_signals_at_every_step_of_a_checkpoint_kill_nothing(self):
        steps = ["checkpoint.cut", "checkpoint.frozen", "checkpoint.drained", "checkpoint.forked"]
        job = self.job(ranks=2)
        holds = job.hold(*steps)
        # The ranks may need several tries to freeze, and come to the cut in each.
        holds.only = lambda held: held.rank == 1 and held.name in steps
        job.run()
        command = job.command("checkpoint")
        while steps:
            held = holds.wait(steps[0])
            del steps[0]
            job.signal(0)
            job.signal(1)
            held.release()
        holds.release_all()
        command.expect_exit(0)
        job.kill()
        job.resume()
        job.finish()

    def test_a_stop_requested_during_a_checkpoint_is_kept(self):
        job = self.job(env={"CKPT_ON_SIGNAL": " Stop "})
        holds = job.hold("writer.dumping")
        job.run()
        command = job.command("checkpoint")
        holds.wait("writer.dumping", 1)
        job.signal(1)
        holds.release_all()
        command.expect_exit(0)
        job.launch.expect_exit(harness.EXIT_STOPPED)
        self.assertIn("stopped", job.command("status").expect_exit(0))
        job.resume()
        job.finish()
        self.assertIn("finished", job.command("status").expect_exit(0))

    def test_an_interval_goes_on_after_a_restart_and_old_checkpoints_go(self):
        job = self.job(env={"CKPT_INTERVAL": "0.2s"})
        job.run()
        job.wait_for_checkpoint(2)
        job.kill()
        newest = max(self.ids(job))
        job.resume()
        job.wait_for_checkpoint(newest + 1)
        job.finish()
        self.assertEqual(len(self.ids(job)), 2)

    def test_an_automatic_interval_follows_the_cost_and_the_failures(self):
        job = self.job(env={"CKPT_INTERVAL": "auto"})
        job.run()
        self.assertEqual(job.report_of("status")["interval_seconds"], 600)
        job.checkpoint()
        status = job.report_of("status")
        self.assertGreaterEqual(status["cost_seconds"], job.checkpoints()[-1]["write_seconds"])
        young = (2 * status["cost_seconds"] * 365 * 86400) ** 0.5
        self.assertAlmostEqual(status["interval_seconds"] / young, 1, places=2)
        job.stop()
        job.resume()
        self.assertRegex(job.command("status").expect_exit(0), "checkpoint takes .*CKPT_MTBF of 365.0 days")
        job.kill()
        job.resume()
        job.wait_for_checkpoint(3)  # two that nobody has asked for
        self.assertRegex(job.command("status").expect_exit(0), r"every [\d.]+ s: .*1 failure in")
        job.finish()

    def test_a_signal_to_the_launcher(self):
        # MPICH's launcher forwards only SIGUSR1, for which its library has a handler of its own.
        number = signal.SIGUSR1 if self.build.mpi == "mpich" else signal.SIGUSR2
        job = self.job(env={"CKPT_SIGNAL": "usr1, SIGUSR2"})
        job.run()
        job.launch.process.signal(number)
        job.wait_for_checkpoint()
        job.finish()

    def test_a_wall_time_stops_each_launch(self):
        job = self.job(env={"CKPT_WALLTIME": "1s"})
        job.start().expect_exit(harness.EXIT_STOPPED)
        job.start().expect_exit(harness.EXIT_STOPPED)
        self.assertEqual(self.ids(job), [1, 2])
        job.resume(env={"CKPT_WALLTIME": None})
        job.finish()

    def test_a_failed_dump_costs_neither_the_job_nor_the_last_checkpoint(self):
        job = self.job()
        holds = job.hold("writer.started")
        holds.release_all()
        job.run()
        job.checkpoint()
        holds.only = lambda held: held.rank == 1
        command = job.command("checkpoint")
        holds.wait("writer.started", 1).process.signal(signal.SIGKILL)
        holds.release_all()
        command.expect_failure("rank 1")
        self.assertEqual(self.ids(job), [1])
        self.assertIn("running", job.command("status").expect_exit(0))
        job.kill()
        job.resume()
        job.finish()

    def test_a_directory_named_as_people_type_it(self):
        job = self.job(env={"CKPT_DIR": "résultats d'été/{0} 100%% /"})
        job.dir = job.work / "résultats d'été" / "{0} 100% "
        job.run()
        job.stop()
        job.resume()
        job.finish()


class Progress(harness.TestCase):
    def test_a_long_write_says_what_it_waits_for(self):
        job = self.job("worker", 16)
        holds = job.hold("writer.syncing")
        job.run()
        stop = job.command("checkpoint", "--stop")
        stop.wait_for("checkpoint 1: writing.*waiting for rank")
        holds.release_all()
        stop.expect_exit(0)
        job.launch.expect_exit(harness.EXIT_STOPPED)
        job.resume()
        job.finish()


if __name__ == "__main__":
    harness.main()
