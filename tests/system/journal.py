"""The undo journal from the job's start, in child programs, and when it cannot be written."""
# test-once: yes

import errno
import os
import subprocess

import harness


class JournalCase(harness.TestCase):
    def advance(self, job, *points):
        for point in points:
            job.release(point)
            job.wait_at(point + 1)

    def crash_and_finish(self, job, env=None):
        job.kill()
        job.release(3)
        job.start(env=env)
        job.finish(4)

    def text(self, job, name="log"):
        return (job.work / name).read_text()


class Start(JournalCase):
    def test_a_crash_before_the_first_checkpoint_takes_back_this_run_only(self):
        job = self.job("step_writer", env={"EARLY": "early"})
        job.run()
        self.advance(job, 1, 2, 3)
        job.finish(4)
        job.forget()
        job.run()
        self.advance(job, 1, 2)
        job.kill()
        job.forget()
        job.run()
        self.advance(job, 1, 2, 3)
        job.finish(4)
        self.assertEqual(self.text(job), "123123")
        self.assertEqual(self.text(job, "early"), "early\n" * 4)


class Children(JournalCase):
    def test_what_children_and_grandchildren_wrote_is_rolled_back(self):
        command = ("printf $STEP >> log; env -i /bin/sh -c \"echo '$STEP' | /bin/cat >> deep\"; "
                   "mkdir -p out; echo x >> out/$STEP; sed -i 's/$/+/' deep; "
                   "expr $(cat count) + 1 > new; mv new count")
        job = self.job("step_writer", command, ordinary_user=True)
        (job.work / "count").write_text("0")
        job.run()
        self.advance(job, 1)
        job.checkpoint()
        self.advance(job, 2)
        job.kill()
        job.dir = job.dir.rename(job.root / "moved checkpoints")
        job.resume()
        self.advance(job, 3)
        self.crash_and_finish(job)
        self.assertEqual(self.text(job), "111222333")
        self.assertEqual(self.text(job, "spawned"), "1\n2\n3\n")
        self.assertEqual(self.text(job, "count"), "9\n")
        self.assertEqual(self.text(job, "out/3"), "x\n" * 3)
        self.assertEqual(self.text(job, "deep").split(),
                         [step + "+" * (9 - index) for index, step in enumerate("111222333")])

    def test_a_static_program_refuses_a_rollback_past_it(self):
        job = self.job("step_writer", "./static")
        subprocess.run(["cc", "-static", "-x", "c", "-", "-o", job.work / "static"],
                       input=b"int main(){}", check=True)
        job.run()
        self.advance(job, 1)
        job.checkpoint()
        self.advance(job, 2)
        job.kill()
        job.start().expect_failure("./static", "linked statically", "CKPT_ACCEPT=files")
        self.assertEqual(self.text(job, "spawned"), "1\n2\n")
        self.crash_and_finish(job, {"CKPT_ACCEPT": "files"})
        self.assertEqual(self.text(job, "spawned"), "1\n2\n3\n")


class Outages(JournalCase):
    def fail_with(self, fault, **env):
        """Lets the job go on to step 2, and returns it with the link that keeps its journal failing."""
        job = self.job("step_writer", env=env)
        link = job.root / "fault"
        preload = f"{job.rank_variables()['LD_PRELOAD']}:{job.build.program('failing_journal.so')}"
        job.env.update(FAULT=str(link), LD_PRELOAD=preload)
        job.run()
        self.advance(job, 1)
        job.checkpoint()
        os.symlink(fault, link)
        job.release(2)
        return job, link

    def test_a_write_is_held_until_it_can_be_recorded(self):
        job, link = self.fail_with(str(errno.EIO))
        job.launch.wait_for("holds its changes")
        self.assertEqual(self.text(job), "1")
        link.unlink()
        job.wait_at(3)
        os.symlink(f"{errno.EDQUOT}ONCE", link)
        self.advance(job, 3)
        self.assertFalse(link.is_symlink())
        self.crash_and_finish(job)
        self.assertEqual(self.text(job), "123")
        self.assertEqual(job.output.count("holds its changes"), 1)

    def test_after_the_timeout_a_full_disk_costs_the_checkpoint_and_brings_a_new_one(self):
        job, link = self.fail_with(str(errno.ENOSPC), CKPT_TIMEOUT="5")
        job.wait_at(3)
        link.unlink()
        job.wait_for_checkpoint(newer_than=1)
        job.kill()
        job.restart("--id", 1).expect_failure("could not write", "CKPT_ACCEPT=files")
        self.assertEqual(self.text(job), "12")
        self.crash_and_finish(job)
        self.assertEqual(self.text(job), "123")

    def test_a_job_that_cannot_even_say_so_ends_and_can_be_resumed(self):
        job, link = self.fail_with(str(errno.EIO), CKPT_TIMEOUT="3")
        job.launch.expect_failure("can still be resumed")
        link.unlink()
        self.crash_and_finish(job)
        self.assertEqual(self.text(job), "123")


if __name__ == "__main__":
    harness.main()
