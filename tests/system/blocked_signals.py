"""The trigger works in a program that blocks every signal, and has a thread that waits for all of them."""
# test-mpi: mpich

import ctypes
import signal
from pathlib import Path

import harness


def sigwait_thread(pid):
    """While a thread waits for a signal, the kernel shows that signal as unblocked."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        blocked = int((task / "status").read_text().split("SigBlk:")[1].split()[0], 16)
        if not blocked & 1 << (signal.SIGURG - 1):
            return int(task.name)
    return None


class BlockedSignals(harness.TestCase):
    def test_the_trigger_arrives_whichever_thread_takes_it(self):
        job = self.job("threads_waiting", ranks=1, env={"CKPT_ON_SIGNAL": "stop"})
        job.run()
        job.signal()
        job.launch.expect_exit(75)

        job.resume()
        pid = job.launch.rank(0).children()[0].pid
        thread = job.wait_until(lambda: sigwait_thread(pid), "a thread to wait for signals")
        self.assertEqual(ctypes.CDLL(None).tgkill(pid, thread, signal.SIGUSR2), 0)
        job.launch.expect_exit(75)

        job.resume()
        job.release(1, "restarted")
        job.finish(2)


if __name__ == "__main__":
    harness.main()
