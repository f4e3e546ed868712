"""ckpt_checkpoint() and no-checkpoint sections."""

import re
import signal

import harness

CONTINUED, RESTARTED, FAILED = 0, 1, -3


def results(launch):
    return {int(rank): int(result) for rank, result in re.findall(r"rank (\d+) got (-?\d+)", launch.output)}


class Api(harness.TestCase):
    def caller(self, scenario, **options):
        return self.job("api_caller", scenario, preload=False, **options)

    def test_one_rank_checkpoints_peers_that_wait_for_it(self):
        job = self.caller("one", ranks=3)
        self.assertEqual(results(job.run()), {2: CONTINUED})
        job.kill()
        job.resume()
        job.finish()
        self.assertEqual(results(job.launch), {2: RESTARTED})

    def test_a_failed_dump_is_reported_to_the_caller(self):
        job = self.caller("one")
        holds = job.hold("writer.started")
        job.start()
        holds.wait("writer.started", rank=0).process.signal(signal.SIGKILL)
        job.finish()
        self.assertEqual(results(job.launch), {1: FAILED})

    def test_a_section_puts_a_checkpoint_off(self):
        job = self.caller("section")
        job.run()
        request = job.command("checkpoint")
        section = re.compile("rank 1.* no-checkpoint section")
        job.wait_until(lambda: section.search(job.command("status").expect_exit(0)), "status to name it")
        self.assertEqual(job.checkpoints(), [])
        job.release(1)
        request.expect_exit(0)
        job.finish(2)


if __name__ == "__main__":
    harness.main()
