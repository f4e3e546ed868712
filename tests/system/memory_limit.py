"""A job that has no room for a second copy of its memory runs on while it is written, and is never killed.

The writers are held before they have freed anything, so the ranks always outrun them."""
# test-once: yes

import re

import harness
from harness.memory_limit import MemoryLimit
from harness.victims import with_role

LIMIT_MIB = 512
RANK_MIB = 144


def status(process, label):
    return re.findall(rf"{label}:\s*(\w+)", process.read("status").decode())[0]


def is_held(rank):
    """It sleeps in a handler that blocks every signal."""
    return status(rank, "State") == "S" and status(rank, "SigBlk").startswith("ffffffff")


class UnderALimit(harness.TestCase):
    def change_during_write(self, how, **options):
        self.limit = MemoryLimit(LIMIT_MIB)
        self.addCleanup(self.limit.close)
        job = self.job("rewriter", RANK_MIB, how, **options)
        self.limit.confine(job)
        self.holds = job.hold("writer.copying", "writer.starting_criu")
        job.run()
        self.ranks = [job.launch.rank(rank) for rank in range(job.ranks)]
        self.command = job.command("checkpoint")
        self.writers = [self.holds.wait("writer.copying", rank) for rank in range(job.ranks)]
        harness.wait_until(lambda: not any(map(is_held, self.ranks)), "the ranks to run on")
        job.release(1)
        return job

    def expect_resumable(self, job, id_):
        self.holds.release_all()
        self.command.expect_exit(0)
        job.wait_at(2)
        self.assertEqual([checkpoint["id"] for checkpoint in job.checkpoints()], [id_])
        job.kill()
        self.assertIn(f"from checkpoint {id_}", job.resume().output)
        job.finish(2)

    def test_one_that_changes_a_tenth_is_not_held_and_its_snapshot_frees_its_pages(self):
        job = self.change_during_write("tenth")
        job.wait_at(2)
        for writer in self.writers:
            writer.release()
        for rank in range(job.ranks):
            self.holds.wait("writer.starting_criu", rank)
        sizes = [int(status(each, "RssAnon")) >> 10 for each in with_role(job.launch, "snapshot")]
        self.assertEqual([size < RANK_MIB // 4 for size in sizes], [True] * job.ranks, sizes)
        self.expect_resumable(job, 1)
        self.assertEqual(self.limit.kills, 0)

    def test_one_that_rewrites_everything_is_held_only_while_there_is_no_room(self):
        job = self.change_during_write("all", ordinary_user=True)
        job.wait_until(lambda: all(map(is_held, self.ranks)), "the ranks to be held")
        self.assertIn("running", job.command("status").expect_exit(0))
        for writer in self.writers:
            writer.release()
        job.wait_at(2)  # the writers have yet to start CRIU
        self.expect_resumable(job, 1)
        self.assertEqual(self.limit.kills, 0)

    def test_a_hold_ends_with_its_writer(self):
        job = self.change_during_write("all")
        job.wait_until(lambda: all(map(is_held, self.ranks)), "the ranks to be held")
        self.writers[1].process.signal(9)
        self.command.expect_failure("writer died")
        job.finish(2)

    def test_one_that_cannot_be_held_in_time_loses_its_snapshot_and_is_saved_again(self):
        job = self.change_during_write("at-once")
        job.wait_until(lambda: "Z" in [status(each, "State") for each in with_role(job.launch, "snapshot")],
                       "a snapshot to be given up")
        self.expect_resumable(job, 2)
        self.assertRegex(job.output, "(?s)ran out of memory.*taken again.*waits while checkpoint 2")


if __name__ == "__main__":
    harness.main()
