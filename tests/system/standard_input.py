"""Standard input goes on where it was, and is part of a job's identity."""

import signal

import harness
from harness.scripts import Script

HALVES = "a input=%d gate=middle input"


def sums(data, first):
    """What the actions of HALVES print."""
    lines, total = [], 0
    for count, byte in enumerate(data, 1):
        total = (total * 31 + byte) % 2**64
        if count in (first, len(data)):
            lines.append(f"input {count} {total:x}\n")
    return "".join(lines)


class StandardInput(harness.TestCase):
    def script(self, text, size):
        job = self.adopt(Script(text))
        self.data = "".join(f"{number:07}\n" for number in range(size // 8)).encode()
        (job.work / "in").write_bytes(self.data)
        return job

    def large(self):
        """MPICH's launcher gives up on a rank that leaves more unread than a pipe holds."""
        return 60_000 if self.build.mpi == "mpich" else 3_000_000

    def test_from_a_file_and_from_a_pipe(self):
        for form in ("step {} <in", "cat in | step {}"):
            job = self.script(form.format(HALVES % 20_000) + " >log", self.large())
            job.start_script()
            job.reach("middle")
            job.command("checkpoint", "--stop").expect_exit(0)
            job.launch.expect_failure()
            job.open("middle")
            job.complete()
            self.assertEqual(job.read("log"), sums(self.data, 20_000))
            job.expect_lives("a")

    def test_a_rank_that_is_redirected_itself(self):
        job = self.script(f"\"${{MPIRUN[@]}}\" sh -c 'exec \"$0\" \"$@\" <in' "
                          f"\"$STEP\" {HALVES % 20_000} >log", 3_000_000)
        job.stop_at("middle")
        job.complete()
        self.assertEqual(job.read("log"), sums(self.data, 20_000))
        job.expect_lives("a")

    def test_what_a_child_program_reads_is_counted(self):
        job = self.script("cat in | step a 'system=head -c 9000 >head' gate=middle 'system=cat >tail'",
                          30_000)
        job.stop_at("middle")
        (job.work / "in").write_bytes(b"x" + self.data[1:])
        job.start_script().expect_failure("another standard input")
        (job.work / "in").write_bytes(self.data)
        job.complete()
        self.assertEqual((job.read("head") + job.read("tail")).encode(), self.data)
        job.expect_lives("a")

    def test_another_input_is_refused(self):
        job = self.script(f"step {HALVES % 20_000} <in >log", self.large())
        job.stop_at("middle")
        for other in (b"x" + self.data[1:], self.data[:-1] + b"x", self.data[:100], self.data + b"more"):
            (job.work / "in").write_bytes(other)
            job.start_script().expect_failure("another standard input", "CKPT_ACCEPT=inputs")
        (job.work / "in").write_bytes(self.data)
        job.complete()
        self.assertEqual(job.read("log"), sums(self.data, 20_000))
        job.expect_lives("a")

    def test_restart_needs_no_small_input_again(self):
        job = self.script(f"step {HALVES % 20_000} <in >log", 60_000)
        job.stop_at("middle")
        job.complete(f'"${{MPIRUN[@]}}" "$CKPT" restart {job.dir} >log')
        self.assertEqual(job.read("log"), sums(self.data, 20_000))
        job.expect_lives("a")

    def test_run_gives_each_launch_all_of_it(self):
        for form, checkpoints in (("{} <in", 1), ("cat in | {}", 1), ("cat in | {}", 0)):
            line = f'"$CKPT" run -- "${{MPIRUN[@]}}" "$STEP" {HALVES % 20_000}'
            job = self.script(form.format(line) + " >log", self.large())
            job.start_script()
            job.reach("middle")
            for _ in range(checkpoints):
                job.checkpoint()
            job.signal(rank=1, number=signal.SIGKILL)
            job.launch.wait_for("relaunch 1")
            job.open("middle")
            job.launch.expect_exit(0)
            self.assertEqual(job.read("log"), sums(self.data, 20_000))
            self.assertEqual(len(job.lives()), 2 - checkpoints)


if __name__ == "__main__":
    harness.main()
