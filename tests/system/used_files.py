"""What a restart asks of the job's inputs and outputs, and that verify and list agree with it."""
# test-once: yes

import os
import shutil

import harness


class StepsCase(harness.TestCase):
    def steps(self, *steps, files=(), **options):
        job = self.job("file_steps", *steps, **options)
        for name, text in dict(files).items():
            (job.work / name).write_text(text)
        return job

    def expect_refusal(self, job, *words):
        """By the restart, verify and list alike. Nothing may change."""
        before = {path: path.read_bytes() for path in job.work.rglob("*") if path.is_file()}
        job.start().expect_failure(*words)
        job.command("verify").expect_failure("CANNOT BE RESUMED", *words)
        listed = job.checkpoints()[-1]
        self.assertFalse(listed["restartable"])
        self.assertIn(words[0], listed["refusal"])
        self.assertEqual({path: path.read_bytes() for path in job.work.rglob("*") if path.is_file()}, before)

    def expect_ok(self, job):
        self.assertTrue(job.verified()[-1]["ok"])
        self.assertTrue(job.checkpoints()[-1]["restartable"])


class Outputs(StepsCase):
    def test_any_output_that_is_missing_or_altered_refuses(self):
        frames = [f"1:put frame.{number} x" for number in range(100)]
        job = self.steps(*frames, "open held.% w", "write - 12", "add log.% 12", "point", "write - 3",
                         "add log.% 3")
        job.run()
        job.checkpoint()
        job.stop()
        last = job.work / "frame.99"
        last.unlink()
        self.expect_refusal(job, "frame.99 is missing", "CKPT_ACCEPT=files")
        last.write_text("x")
        for name, text, cause in (("held.1", "1", "has only 1 now"), ("held.0", "123", "has grown"),
                                  ("log.1", "21", "has been rewritten")):
            (job.work / name).write_text(text)
            job.command("verify").expect_failure(f"{name} ", cause)
            (job.work / name).write_text("12")
        self.expect_ok(job)
        last.unlink()
        job.start(env={"CKPT_ACCEPT": "files"})
        job.finish()
        self.assertEqual([(job.work / name).read_text() for name in ("held.1", "log.1")], ["123", "123"])

    def test_a_state_file_that_was_read_back_is_no_control_file(self):
        job = self.steps("put count 3", "expect count 3", "expect count 3", "point", ranks=1)
        job.run()
        job.stop()
        (job.work / "count").write_text("0")
        self.expect_refusal(job, "count has been rewritten")

    def test_what_the_rollback_brings_back_is_not_missing(self):
        job = self.steps("put old.% 1", "put short.% 12", "add log.% 1", "point", "expect old.% 1",
                         "expect short.% 12", "remove old.%", "put short.% 1", "add log.% 2", "point")
        job.run()
        job.checkpoint()
        job.release(1)
        job.wait_at(2)
        self.expect_ok(job)
        job.kill()
        log = (job.work / "log.1").rename(job.root / "away")
        self.expect_refusal(job, "log.1 is missing")
        log.rename(job.work / "log.1")
        self.expect_ok(job)
        job.start()
        job.finish(2)

    def test_a_private_view_follows_a_file_that_another_rank_writes(self):
        job = self.steps("0:map table", "view table", "0:poke - 1", "point", "peek - 1", "barrier",
                         "0:poke - 2", "barrier", "peek - 2", "point", files={"table": "0"})
        job.run()
        job.checkpoint()
        job.release(1)
        job.wait_at(2)
        job.kill()
        job.start()
        job.finish(2)


class Inputs(StepsCase):
    def test_an_input_that_is_being_read_must_be_the_same(self):
        job = self.steps("0:open input r", "1:open deck r+", "read - a", "point", "read - a",
                         files={"input": "aa", "deck": "aa"})
        job.run()
        job.stop()
        (job.work / "deck").write_text("ab")
        self.expect_refusal(job, "deck, which the job was still reading, has changed", "CKPT_ACCEPT=inputs")
        (job.work / "deck").write_text("aa")
        (job.work / "input").unlink()
        job.command("verify").expect_failure("input, which the job was still reading, is missing")
        (job.work / "input").write_text("ba")
        job.start(env={"CKPT_ACCEPT": "inputs"})
        job.finish()

    def test_ordinary_changes_do_not_refuse(self):
        job = self.steps("open input r", "read - a", "expect settings 1", "expect control 100",
                         "expect control 100", "0:add table ours", "view constants", "0:mkdir __pycache__",
                         "0:put __pycache__/a.pyc x", "point", "read - a", "expect control 5", "peek - c",
                         "0:add table ours",
                         files={"input": "aa", "settings": "1", "control": "100", "table": "",
                                "constants": "c"})
        job.run()
        job.stop()
        for name, text in (("input", "aa"), ("settings", "22"), ("control", "5"), ("constants", "d")):
            (job.work / name).unlink()
            (job.work / name).write_text(text)
        with (job.work / "table").open("a") as table:
            table.write("theirs")
        shutil.rmtree(job.work / "__pycache__")
        self.expect_ok(job)
        job.start()
        job.finish()
        self.assertEqual((job.work / "table").read_text(), "ourstheirsours")
        self.assertEqual(job.launch.output.count("settings has changed since the checkpoint"), 1)
        self.assertNotIn("warning", job.output)


class Copies(StepsCase):
    def copy_of(self, job):
        original = job.work
        job.work = job.root / "copy"
        shutil.copytree(original, job.work, symlinks=True)
        job.dir = job.work / "ckpt"
        return original

    def test_a_copy_has_its_own_files_under_their_old_identities(self):
        job = self.steps("mkdtemp ~", "add @/% 1", "open held.% w", "write - 1", "point", "is-open held.%",
                         "write - 2", "add @/% 2", "point", "is-open held.%", "expect @/% 12")
        job.dir = job.work / "ckpt"
        job.run()
        job.stop()
        scratch, = (job.root / "tmp").glob("work*")
        original = self.copy_of(job)
        job.restart()
        job.release(1)
        job.wait_at(2)
        job.stop()
        job.start()
        job.finish(2)
        self.assertEqual((job.work / "held.1").read_text(), "12")
        self.assertEqual([(original / "held.1").read_text(), (scratch / "1").read_text()], ["1", "1"])

    def test_a_copy_leaves_the_originals_outputs_elsewhere_alone(self):
        job = self.steps("put ../result.% 1", "point", "add ../result.% 2")
        job.dir = job.work / "ckpt"
        job.run()
        job.stop()
        self.copy_of(job)
        job.restart().expect_failure("result.0 lies outside the directory that was copied")
        self.assertEqual(os.path.getsize(job.root / "result.0"), 1)


if __name__ == "__main__":
    harness.main()
