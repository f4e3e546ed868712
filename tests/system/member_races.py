"""Members that start, end, die or cannot be saved while a cut is being made."""
# test-once: yes

import shutil
import signal
import socket
import subprocess

import harness
from harness.ordeal import PYTHON, Ordeal

STATIC = "#include <unistd.h>\nint main(void) { char c; return read(0, &c, 1); }"


class Races(harness.TestCase):
    def setUp(self):
        self.racer = self.adopt(Ordeal(PYTHON, "racer.py"))
        self.racer.run_options = ["--max-restarts", "0"]
        self.expected = self.racer.plain_results()

    def finish(self, holds):
        holds.release_all()
        self.racer.go().wait_for("resuming")
        self.racer.expect_results(self.expected)

    def let_stop_and_finish(self, holds, command):
        holds.release_all()
        command.expect_exit(0)
        self.racer.launch.expect_exit(harness.EXIT_STOPPED)
        self.finish(holds)

    def test_a_child_starts_another_and_ends_after_the_leader_has_parked(self):
        job = self.racer
        holds = job.hold("checkpoint.parked")
        job.go_to(1)
        command = job.command("checkpoint", "--stop")
        holds.wait("checkpoint.parked")
        job.release(2)
        job.launch.wait_for("ending")
        self.let_stop_and_finish(holds, command)

    def test_a_child_that_is_still_starting_is_waited_for(self):
        job = self.racer
        holds = job.hold("member.starting", "member.parked")
        holds.only = lambda held: held.name == "member.parked" or held.process.arguments[0] == "sleep"
        job.go_to(1)
        holds.wait("member.starting")
        command = job.command("checkpoint", "--stop")
        holds.wait("member.parked")
        self.let_stop_and_finish(holds, command)

    def test_a_kill_at_each_step_leaves_nothing_behind(self):
        job = self.racer
        steps = "member.parked", "members.parked", "member.forked", "member.reopened", "writer.dumping"
        holds = job.hold(*steps)
        holds.release_all()
        job.go_to(1)
        job.stop()
        for step in steps:
            for victim in ("head", "program"):
                holds.only = lambda held, step=step: held.name == step
                job.go()
                if step != "member.reopened":
                    job.wait_until_running()
                    job.command("checkpoint")
                holds.wait(step)
                pythons = [each for each in job.launch.processes() if each.read("comm") == b"python3\n"]
                pythons[victim == "program"].signal(signal.SIGKILL)
                holds.release_all()
                job.launch.expect_failure()
        self.finish(holds)

    def test_a_job_is_saved_between_the_end_of_one_ranks_program_and_anothers(self):
        wrapper = '[ "$PMI_RANK$OMPI_COMM_WORLD_RANK" = 0 ] && exec "$@"; echo @at 1 early; echo once >>other'
        job = self.adopt(Ordeal("/bin/sh", "-c", wrapper, "sh", PYTHON, "train.py", ranks=2))
        expected = job.plain_results()
        holds = job.hold("head.program_ended")
        job.go()
        holds.wait("head.program_ended", 1)
        holds.release_all()
        job.await_point(1)
        job.stop()
        job.go().wait_for("resuming")
        job.expect_results(expected)

    def test_a_stop_that_is_asked_for_while_the_lead_changes_hands_is_made(self):
        job = self.adopt(Ordeal(PYTHON, "farm.py", ranks=2, env={"CKPT_ON_SIGNAL": "stop"}))
        expected = job.plain_results()
        holds = job.hold("head.handing_over")
        job.go()
        holds.wait("head.handing_over", 0)
        job.launch.process.signal(signal.SIGUSR2)
        holds.release_all()
        job.launch.expect_exit(harness.EXIT_STOPPED)
        job.go().wait_for("resuming")
        job.expect_results(expected)

    def test_children_that_come_and_go_all_the_time(self):
        job = self.adopt(Ordeal("churn.sh"))
        job.go_to(1)
        for round_number in range(6):
            for _ in range(3):
                job.checkpoint()
            job.stop() if round_number % 2 else job.kill()
            job.go_to(1)
        job.expect_results({"verdict": b"whole\n"})


class Refusals(harness.TestCase):
    def refuse(self, job, *words):
        job.go_to(1)
        job.command("checkpoint").expect_failure(*words)
        job.release(1)
        job.await_point(2)
        job.stop()
        job.go().wait_for("resuming")
        job.expect_results({"log": b"done\n"})

    def test_a_static_program(self):
        job = self.adopt(Ordeal(PYTHON, "obstacle.py"))
        subprocess.run(["cc", "-static", "-xc", "-o", job.root / "alone", "-"], input=STATIC,
                       text=True, check=True)
        job.line.append(str(job.root / "alone"))
        self.refuse(job, "the process alone", "static")

    def test_a_setuid_program(self):
        job = self.adopt(Ordeal(PYTHON, "obstacle.py", ordinary_user=True))
        if not job.prefix:
            self.skipTest("only root can give a program another user's rights")
        shutil.copy("/bin/cat", job.root / "mighty")
        (job.root / "mighty").chmod(0o4755)
        job.line.append(str(job.root / "mighty"))
        self.refuse(job, "the process mighty", "another user")

    def test_a_connection_to_the_outside(self):
        port = self.enterContext(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        job = self.adopt(Ordeal(PYTHON, "obstacle.py", port))
        self.refuse(job, f"127.0.0.1 port {port}, outside the job")


if __name__ == "__main__":
    harness.main()
