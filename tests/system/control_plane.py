"""What a job says while a cut is late, and what strangers on its control port achieve."""
# test-mpi: mpich

import random
import signal
import socket
import struct
from contextlib import ExitStack, suppress

import harness

STRAGGLER = "rank 1 on pair (it has called"
OBSTACLE = "since rank 0 cannot repeat collective"


class LateCut(harness.TestCase):
    def test_status_names_the_rank_and_the_communicator(self):
        job = self.job("interleavings", "message_after_collective", ranks=4)
        job.run()
        job.wait_until_running()
        request = job.command("checkpoint")
        for text in STRAGGLER, OBSTACLE:
            job.wait_until(lambda: text in job.command("status").expect_exit(0), f"{text!r} in the status")
        job.release(1)
        request.expect_exit(0)
        job.finish(3)

    def test_a_timeout_names_them_too_and_the_job_runs_on(self):
        job = self.job("interleavings", "message_after_collective", ranks=4, env={"CKPT_TIMEOUT": "5s"})
        job.run()
        job.wait_until_running()
        job.command("checkpoint", "--stop").expect_failure("CKPT_TIMEOUT", STRAGGLER, OBSTACLE, "two-phase")
        self.assertEqual(job.checkpoints(), [])
        job.release(1)
        job.finish(3)
        self.assertEqual(job.launch.output.count(STRAGGLER), 1)

    def test_status_names_a_rank_that_does_not_answer(self):
        job = self.job("worker", ranks=4)
        job.run()
        job.wait_until_running()
        job.signal(3, signal.SIGSTOP)
        job.wait_until(lambda: " T " in str(job.launch.rank(3)), "rank 3 to stop")
        request = job.command("checkpoint")
        job.wait_until(lambda: "rank 3 to answer" in job.command("status").expect_exit(0), "its name")
        job.signal(3, signal.SIGCONT)
        request.expect_exit(0)
        job.finish()


class Strangers(harness.TestCase):
    def test_connections_without_the_token_get_nothing_and_change_nothing(self):
        job = self.job("worker", ranks=2)
        job.run()
        job.wait_until_running()
        place = ("127.0.0.1", job.control_port())
        noise = random.Random(1).randbytes
        # A command, and then rank 1, with a wrong token; the first goes on to ask for a stop.
        hellos = [struct.pack("<8sQiiQ32s", b"ckptpmpi", 1, rank, 0, 0, noise(32)) for rank in (-1, 1)]
        with ExitStack() as stalling:
            for count in range(100):
                stalling.enter_context(socket.create_connection(place)).send(hellos[0][:count % 64])
            for text in (hellos[0] + struct.pack("<QQBB", 2, 0, 1, 1), hellos[1], noise(1 << 20)):
                with socket.create_connection(place, timeout=60) as stranger, suppress(ConnectionError):
                    stranger.sendall(text)
                    self.assertEqual(stranger.recv(1), b"")
            job.checkpoint()
        self.assertEqual([each["id"] for each in job.checkpoints()], [1])
        job.kill()
        job.resume()
        job.finish()


if __name__ == "__main__":
    harness.main()
