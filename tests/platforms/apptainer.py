"""`mpirun apptainer exec image.sif app` as an ordinary user: each rank in a container of its own."""

import os
import re
import shutil
from pathlib import Path

import common
import harness
from common.provide import do
from harness import Job, require
from harness.job import EXIT_STOPPED
from harness.waiting import wait_until

MPIS = ("mpich", "openmpi")
PROGRAMS = ("bulk_worker", "files_rollback", "win_shared")
# Without these UCX fails between containers, with or without ckptpmpi: it reaches into its peers' /proc.
# Over TCP, MPICH now and then hangs in MPI_Finalize.
UCX_BETWEEN_CONTAINERS = {"UCX_POSIX_USE_PROC_LINK": "n", "UCX_TLS": "^cma,tcp"}
# What every cluster gives a user, and a build machine may lack: a home, and FUSE. The job's files also appear
# in /srv, which Apptainer does not bind by itself.
AS_ON_A_CLUSTER = """
set -e
mkdir -p "$1/host"
mount -t tmpfs none "$1/host"
mknod -m 666 "$1/host/fuse" c 10 229
mount --bind "$1/host/fuse" /dev/fuse
sed "/^nobody:/s,:/nonexistent:,:$1/work:," /etc/passwd >"$1/host/passwd"
mount --bind "$1/host/passwd" /etc/passwd
mount --bind "$1" /srv
shift
exec "$@"
"""


def search_path() -> str:
    return f"{common.conda('apptainer', 'apptainer=1.4')}/bin:/usr/bin:/bin"


def image() -> Path:
    """Debian 12 with this machine's MPIs, and nothing of ckptpmpi."""
    packages = ("libmpich12", "libopenmpi3", "openmpi-common")
    root = common.debian("bookworm", *packages, name="container")

    def make(path):
        do("apptainer", "build", "--force", "--mksquashfs-args=-comp lz4", path, root,
           env={**os.environ, "PATH": search_path()})

    return common.provided("container.sif", " ".join(packages), make)


def inside(*line, options=()):
    return [str(word) for word in ("apptainer", "--silent", "exec", *options, image(), *line)]


def build_for(mpi):
    return common.installed_build(f"apptainer-{mpi}", mpi, f"mpirun.{mpi}", f"mpicc.{mpi}", PROGRAMS)


class ContainerJob(Job):
    def stop(self):
        """A launcher that kills Apptainer once a rank has stopped leaves its squashfuse behind."""
        self.command("checkpoint", "--stop").expect_exit(0)
        require(self.launch.wait() == EXIT_STOPPED, "the job has not stopped at its checkpoint")
        wait_until(lambda: all(b"squashfuse" in each.read("comm") for each in self.launch.processes()),
                   "the processes left behind to end")
        self.launch.close()


def users_job(program="bulk_worker", options=(), **settings):
    """Its ranks get what the harness would preload, inside their containers."""
    job = ContainerJob(program, ordinary_user=True, **settings)
    job.prefix = ["unshare", "--mount", "sh", "-c", AS_ON_A_CLUSTER, "sh", str(job.root), *job.prefix,
                  f"PATH={search_path()}"]
    job.env.update(UCX_BETWEEN_CONTAINERS, APPTAINERENV_LD_PRELOAD=job.rank_variables()["LD_PRELOAD"],
                   LD_PRELOAD=None)
    job.line = inside(*job.line, options=options)
    return job


def shared_memory(process):
    return set(re.findall(rb"rw-s \w+ (\S+ \d+)", process.read("maps")))


class Apptainer(harness.TestCase):
    def expect_containers_that_share_memory(self, job):
        ranks = [each for each in job.launch.processes() if each.read("comm") == b"bulk_worker\n"]
        self.assertEqual(len({os.readlink(f"/proc/{rank.pid}/ns/user") for rank in ranks}), job.ranks)
        for rank in ranks:
            self.assertRegex(rank.read("mounts"), rb"(?m)^\S+ / overlay ")
        self.assertTrue(set.intersection(*map(shared_memory, ranks)))

    def live_through(self, job, start):
        start()
        job.wait_at(1)
        self.expect_containers_that_share_memory(job)
        job.checkpoint()
        job.stop()
        start()
        job.wait_until_running()
        job.checkpoint()
        self.expect_containers_that_share_memory(job)
        job.kill()
        start()
        job.wait_until_running()
        job.finish()

    def live_under_run(self, job, installation):
        job.env.update(APPTAINERENV_LD_PRELOAD=None, CKPT_DIR=None)
        job.dir = Path("/srv/ckpt")
        run = (f"{installation}/bin/ckptpmpi", "run", "--dir", job.dir, "--")
        self.live_through(job, lambda: job.launch_with(*run, *job.launch_line()))

    def test_by_the_launcher_alone(self):
        for mpi in MPIS:
            with self.subTest(mpi), users_job(build=build_for(mpi)) as job:
                self.live_through(job, job.start)

    def test_under_run(self):
        for mpi in MPIS:
            with self.subTest(mpi), users_job(build=build_for(mpi)) as job:
                self.live_under_run(job, "/srv/build")

    def test_an_installation_in_usr_local_whose_criu_is_in_opt(self):
        with users_job(build=build_for("mpich")) as job:
            (job.root / "build/libexec").rename(job.root / "libexec")
            script = ('mount --bind "$1/build" /usr/local && mount --bind "$1/libexec" /opt && '
                      'shift && exec "$@"')
            job.prefix[:0] = ["unshare", "--mount", "sh", "-c", script, "sh", str(job.root)]
            # The image's own /usr/local is still there.
            job.line = inside("sh", "-c", 'test -d /usr/local/etc && exec "$0"', job.line[-1])
            self.live_under_run(job, "/usr/local")

    def test_files_and_shared_windows(self):
        for mpi in MPIS:
            for program in PROGRAMS[1:]:
                with self.subTest(f"{program} on {mpi}"):
                    common.run_program(build_for(mpi), program, new_job=users_job)

    def test_doctor_agrees_with_the_job(self):
        with users_job(build=build_for("mpich")) as job:
            doctor = (job.build.command, "doctor", job.line[-1])
            self.assertIn("without privilege", job.spawn(*inside(*doctor)).expect_exit(0))
            job.spawn(*inside(*doctor, options=["--fakeroot"])).expect_failure("without --fakeroot")
            job.start(*inside(job.line[-1], options=["--fakeroot"])).expect_failure("without --fakeroot")
            shutil.rmtree(job.build.directory / "libexec")
            job.spawn(*inside(*doctor)).expect_failure("there is no CRIU")
            job.start().expect_failure("there is no CRIU")
            self.assertEqual(job.announcements(), [])


if __name__ == "__main__":
    common.main()
