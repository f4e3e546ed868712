"""An ordinary user's jobs, with a capability on CRIU and with no privilege at all; and `ckptpmpi doctor`."""
# test-once: yes

import json
import os
import re
import shutil
import subprocess
import unittest

import harness
from harness.victims import with_role


def shared_memory(process):
    """The device and inode of each writable shared mapping."""
    return set(re.findall(rb"rw-s \w+ (\S+ \d+)", process.read("maps")))


def namespace(process):
    return os.readlink(f"/proc/{process.pid}/ns/pid")


def doctor(job, *options, env=None):
    launch = job.spawn(job.build.command, "doctor", "--json", *options, env=env)
    status = launch.wait()
    launch.expect_no_process()
    return status, {finding["check"]: finding for finding in json.loads(launch.output)}


class Unprivileged(harness.TestCase):
    def give_capability(self, job):
        original = doctor(job)[1]["criu"]["detail"].split(" dumped")[0]
        copy = shutil.copy(original, job.root / "criu")
        subprocess.run(["/sbin/setcap", "cap_checkpoint_restore+eip", copy], check=True)
        return {"CKPT_CRIU": str(copy)}

    def expect_shared_memory(self, job):
        ranks = with_role(job.launch, "rank")
        self.assertEqual(len(ranks), job.ranks)
        self.assertEqual(len({namespace(rank) for rank in ranks}), 1)
        self.assertTrue(set.intersection(*map(shared_memory, ranks)))
        for rank in ranks:
            self.assertRegex(rank.read("status"), rb"CapPrm:\s0+\n")
        return namespace(ranks[0])

    def test_with_no_privilege(self):
        job = self.job("worker", 16, ranks=3, ordinary_user=True)
        if "user namespace" not in doctor(job)[1]["criu"]["detail"]:
            self.skipTest("CRIU has a capability on this machine")
        job.run()
        for _ in range(2):
            job.checkpoint()
            job.stop()
            job.resume()
            self.assertNotEqual(self.expect_shared_memory(job), namespace(job.launch.process))
        job.finish()

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a capability")
    def test_with_a_capability_and_from_one_way_to_the_other(self):
        job = self.job("worker", 16, ordinary_user=True)
        capable = self.give_capability(job)
        self.assertIn("with a capability", doctor(job, env=capable)[1]["criu"]["detail"])
        job.run(capable)
        job.stop()
        job.resume()
        job.stop()
        job.resume(capable)
        self.assertEqual(self.expect_shared_memory(job), namespace(job.launch.process))
        job.checkpoint()
        job.finish()

    @unittest.skipUnless(os.geteuid() == 0, "mounts a file system")
    def test_code_on_overlayfs(self):
        job = self.job("worker", 16, ordinary_user=True)
        # With layers on two file systems, stat() and /proc show different devices for a file.
        script = ('mount -t tmpfs none "$1" && mount -t overlay -o "lowerdir=$1:$2,xino=off" none "$2" && '
                  'shift 2 && exec "$@"')
        (job.root / "layer").mkdir()
        job.prefix[:0] = ["unshare", "-m", "sh", "-c", script, "sh", f"{job.root}/layer", f"{job.root}/build"]
        job.run()
        for _ in range(2):
            job.stop()
            job.resume()
        job.finish()

    def test_restarted_ranks_have_the_pids_of_their_shepherds(self):
        job = self.job(ordinary_user=True)
        job.run()
        job.stop()
        job.resume()
        ranks = with_role(job.launch, "rank")
        if namespace(ranks[0]) == namespace(job.launch.process):
            self.skipTest("CRIU has a capability on this machine")
        inner = [int(re.findall(rb"NSpid:.*\t(\d+)", rank.read("status"))[0]) for rank in ranks]
        self.assertCountEqual(inner, [shepherd.pid for shepherd in with_role(job.launch, "shepherd")])
        job.finish()

    @unittest.skipUnless(os.geteuid() == 0, "hides a part of /proc")
    def test_doctor_names_a_hidden_part_of_proc(self):
        job = self.job(ordinary_user=True)
        script = 'mount --bind /dev/null /proc/keys && exec setpriv --no-new-privs "$@"'
        job.prefix[:0] = ["unshare", "-m", "sh", "-c", script, "sh"]
        status, findings = doctor(job)
        remedy, = findings["criu"]["remedies"]
        self.assertEqual(status, 1)
        self.assertIn("no mount hides a part of /proc", remedy)

    @unittest.skipUnless(os.geteuid() == 0, "maps a second user into a namespace")
    def test_doctor_says_how_to_get_a_privilege(self):
        job = self.job("worker")
        script = 'echo 1 >/proc/sys/user/max_user_namespaces && exec unshare --map-user=1 --map-group=1 "$@"'
        job.spawn("unshare", "-r", "sh", "-c", script, "sh", job.build.command, "doctor").expect_failure(
            "does not let users make a user namespace", "setcap cap_checkpoint_restore+eip /")

    def test_doctor_reads_programs_and_settings(self):
        job = self.job("worker")
        self.assertEqual(doctor(job, job.line[0])[1]["program"]["verdict"], "ok")
        source = job.work / "spawns.c"
        source.write_text("int MPI_Comm_accept(); int main() { return MPI_Comm_accept(); }")
        job.spawn(self.build.mpicc, source, "-o", "spawns").expect_exit()
        status, findings = doctor(job, "./spawns")
        self.assertEqual((status, findings["program"]["verdict"]), (0, "warning"))
        self.assertIn("imports MPI_Comm_accept:", findings["program"]["detail"])
        other = "mpich" if self.build.mpi == "openmpi" else "openmpi"
        job.spawn(f"mpicc.{other}", source, "-o", "foreign").expect_exit()
        self.assertIn("imports MPI_Comm_accept:", doctor(job, "./foreign")[1]["program"]["detail"])
        job.dir.mkdir()
        job.dir.chmod(0o777)
        status, findings = doctor(job, source, env={"CKPT_DIR": str(job.dir), "CKPT_CRIU": "/bin/false"})
        self.assertEqual(status, 1)
        for check in ("directory", "criu", "program"):
            self.assertEqual(findings[check]["verdict"], "failed")


if __name__ == "__main__":
    harness.main()
