"""Shared memory, System V objects and locks on other hosts and beside other jobs, and name services."""
# test-once: yes

import fcntl
import re
import sys

import harness
from harness.hosts import Cluster

KEY = 0x636b7074  # object_holder's

# Makes a set of one semaphore with a key and a value.
MAKE_SET = """
import ctypes, sys
libc = ctypes.CDLL(None)
SETVAL, IPC_CREAT = 16, 0o1000
assert libc.semctl(libc.semget(int(sys.argv[1]), 1, IPC_CREAT | 0o600), 0, SETVAL, int(sys.argv[2])) == 0
"""

# Answers each byte on a stream socket with a letter, and prints what arrives on the socket of the system log.
DAEMON = """
import selectors, socket, sys
listener, log = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1])
listener.listen()
log.bind("/dev/log")
events = selectors.DefaultSelector()
for each in (listener, log):
    events.register(each, selectors.EVENT_READ)
print("ready", flush=True)
while True:
    for key, _ in events.select():
        if key.fileobj is listener:
            events.register(listener.accept()[0], selectors.EVENT_READ)
        elif key.fileobj is log:
            print(log.recv(999).decode(), flush=True)
        elif key.fileobj.recv(1):
            key.fileobj.send(sys.argv[2].encode())
        else:
            events.unregister(key.fileobj)
"""

# Gives a host a /dev of its own, in which the test can put a system log.
OWN_DEVICES = """
mkdir /run/dev
mount -t tmpfs tmpfs /run/dev
(cd /run/dev; touch null zero urandom random tty; mkdir shm pts)
for name in $(ls /run/dev); do mount --bind /dev/$name /run/dev/$name; done
ln -s pts/ptmx /run/dev/ptmx
mount --rbind /run/dev /dev
"""


def semaphore_sets(host):
    """Their values, by id."""
    ids = [row.split()[1] for row in host.run("cat", "/proc/sysvipc/sem").splitlines()[1:]]
    reports = {int(each): host.run("ipcs", "-s", "-i", each) for each in ids}
    return {each: int(re.findall(r"^0 +(\d+)", report, re.M)[0]) for each, report in reports.items()}


class KernelObjects(harness.TestCase):
    def setUp(self):
        self.cluster = Cluster(self.build)
        self.addCleanup(self.cluster.close)

    def running(self, kind, on_first):
        job = self.job("object_holder", kind)
        self.cluster.place(job, on_first)
        job.run()
        return job

    def resume_and_finish(self, job, on_first):
        self.cluster.place(job, on_first)
        job.start()
        job.finish()

    def make_set(self, host, value):
        host.run(sys.executable, "-c", MAKE_SET, KEY, value)

    def test_ranks_that_share_memory_are_not_parted(self):
        for kind, what in (("unlinked", "removed from /dev/shm"), ("segment", "System V shared memory"),
                           ("named", "/dev/shm/counter")):
            job = self.running(kind, 2)
            job.stop()
            self.cluster.place(job, 1)
            self.assertNotIn("resuming", job.start().expect_failure("different hosts", what))
            self.resume_and_finish(job, 0)

    def test_ranks_with_a_file_of_one_name_are_not_joined(self):
        job = self.running("named", 1)
        job.stop()
        self.cluster.place(job, 2)
        self.assertNotIn("resuming", job.start().expect_failure("/dev/shm/counter"))

    def test_sets_with_one_id_and_key_stay_apart_on_one_host(self):
        job = self.running("set", 1)
        job.stop()
        self.assertEqual([semaphore_sets(host) for host in self.cluster.hosts], [{}, {}])
        self.resume_and_finish(job, 2)

    def test_another_job_has_the_id_and_the_key(self):
        job = self.running("set", 2)
        job.checkpoint()
        job.kill()
        self.make_set(self.cluster.second, 500)
        self.assertEqual([list(semaphore_sets(host)) for host in self.cluster.hosts], [[0], [0]])
        self.resume_and_finish(job, 0)
        # The kernel has undone what the ranks added, before the checkpoint too.
        self.assertEqual(semaphore_sets(self.cluster.second), {0: 500, 1: 0})

    def test_a_killed_launch_leaves_nothing_for_good(self):
        job = self.running("set", 2)
        job.checkpoint()
        job.kill()
        self.resume_and_finish(job, 2)
        self.assertEqual(semaphore_sets(self.cluster.first), {1: 0})

    def test_a_set_that_the_job_has_not_made_is_never_written_back(self):
        host = self.cluster.first
        self.make_set(host, 0)
        job = self.running("borrowed", 2)
        job.stop()
        self.make_set(host, 3)
        job.start().expect_failure(f"key {KEY:#x}", "has changed", "CKPT_ACCEPT=files")
        self.assertEqual(semaphore_sets(host), {0: 3})
        self.make_set(host, 0)
        self.resume_and_finish(job, 2)

    def test_a_lock_that_another_process_has_taken(self):
        job = self.running("locked", 2)
        job.stop()
        with open(job.work / "counter", "rb") as counter:
            fcntl.flock(counter, fcntl.LOCK_EX)
            self.assertNotIn("resuming", job.start().expect_failure("counter, which another process holds"))
            job.start(env={"CKPT_ACCEPT": "files"})
            job.finish()

    def test_clients_of_a_name_service_and_of_the_system_log(self):
        job = self.job("service_client", env={"DIRECTORY": "/run"})
        (job.root / "libnss_directory.so.2").symlink_to(self.build.program("libnss_directory.so"))
        job.env["LD_LIBRARY_PATH"] = str(job.root)
        daemons = []
        for host, letter in zip(self.cluster.hosts, "ab"):
            host.run("sh", "-ec", OWN_DEVICES + f"echo {letter.upper()} > /run/cache")
            line = [*host.enter, sys.executable, "-c", DAEMON, "/run/socket", letter]
            daemons.append(self.cluster.start(f"daemon-{letter}", *line))
            daemons[-1].wait_for("^ready$")
        self.cluster.place(job, 2)
        job.run()
        job.stop()
        self.resume_and_finish(job, 0)
        for rank in range(job.ranks):
            self.assertEqual(re.findall(f"rank {rank} is (..)", job.output), ["Aa", "Bb"])
            daemons[1].wait_for(f"rank {rank} is Bb")


class Inherited(harness.TestCase):
    def test_files_that_a_wrapper_opens_for_each_rank(self):
        job = self.job("inheritor")
        (job.work / "input").write_text("abc")
        wrapper = 'r=$PMI_RANK$OMPI_COMM_WORLD_RANK; exec "$0" 47<input 48>emptied.$r 49>>appended.$r'
        job.line = ["bash", "-c", wrapper, *job.line]
        job.run()
        job.checkpoint()
        job.release(1)
        job.wait_at(2)
        job.kill()
        job.start()
        job.finish(2)
        for name in ("emptied.0", "emptied.1", "appended.0", "appended.1"):
            self.assertEqual((job.work / name).read_text(), "abc", name)


class OrdinaryUser(harness.TestCase):
    def test_system_v_objects_and_a_shared_memfd(self):
        for program in ("files_system_v", "files_unseen"):
            with self.subTest(program), harness.Job(program, ordinary_user=True) as job:
                job.run()
                job.checkpoint()
                job.release(1)
                job.wait_at(2)
                job.kill()
                for point in (2, 3):
                    job.release(point)
                job.start()
                job.finish(4)


if __name__ == "__main__":
    harness.main()
