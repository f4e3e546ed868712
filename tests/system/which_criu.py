"""Which CRIU a job uses: one that was moved, and not one that is too old or fails."""
# test-once: yes

import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

import harness

HOME = Path("/opt/ckptpmpi/criu")
OLD = """#!/bin/sh
[ "$1" != --version ] || exec echo "Version: 3.17.1"
echo "criu: unrecognized option '--unprivileged'"
exit 1
"""
CANNOT_RESTORE = f"""#!/bin/sh
[ "$1" != restore ] || exit 1
exec {HOME}/bin/criu "$@"
"""
WORKS = f"""#!/bin/sh
echo "$1" >>"$0.calls"
exec {HOME}/bin/criu "$@"
"""


def criu_finding(job, env=None):
    launch = job.spawn(job.build.command, "doctor", "--json", env=env)
    status = launch.wait()
    finding, = (each for each in json.loads(launch.output) if each["check"] == "criu")
    assert (status == 0) == (finding["verdict"] == "ok")
    return finding


def site_criu(job, script):
    """Returns the variables that put it on PATH."""
    (job.root / "site").mkdir()
    (job.root / "site/criu").write_text(script)
    (job.root / "site/criu").chmod(0o755)
    return {"PATH": f"{job.root}/site:{os.environ['PATH']}"}


def stop_and_resume(job):
    job.run()
    job.stop()
    job.resume()
    job.finish()


@unittest.skipUnless(HOME.exists(), "ci/setup has unpacked no CRIU")
class WhichCriu(harness.TestCase):
    @unittest.skipUnless(os.geteuid() == 0, "hides a directory")
    def test_the_one_in_the_installation_with_nothing_at_its_home(self):
        job = self.job(ordinary_user=True)
        tree = job.build.directory / "libexec/ckptpmpi/criu"
        shutil.copytree(HOME, tree, symlinks=True)
        job.prefix[:0] = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {HOME} && exec "$@"', "sh"]
        self.assertIn(f"{tree}/bin/criu dumped and restored", criu_finding(job)["detail"])
        stop_and_resume(job)

    @unittest.skipUnless(os.geteuid() == 0, "hides a directory, and gives a capability")
    def test_a_moved_one_that_has_kept_its_capability(self):
        job = self.job(ordinary_user=True)
        criu = shutil.copytree(HOME, job.root / "a:b $c", symlinks=True) / "bin/criu"
        subprocess.run(["/sbin/setcap", "cap_checkpoint_restore+eip", criu], check=True)
        job.prefix[:0] = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {HOME} && exec "$@"', "sh"]
        self.assertIn("a process without privilege", criu_finding(job, {"CKPT_CRIU": str(criu)})["detail"])
        self.assertIn("there is no CRIU", criu_finding(job)["detail"])

    def test_a_sites_own_that_works_is_used(self):
        job = self.job(ranks=1)
        job.env.update(site_criu(job, WORKS))
        job.run()
        calls = job.root / "site/criu.calls"
        calls.write_text("")
        job.stop()
        job.resume()
        job.finish()
        # Each time after a rehearsal.
        self.assertEqual(calls.read_text().split(), "dump restore dump dump restore restore".split())

    def test_one_that_cannot_restore_is_passed_over(self):
        job = self.job()
        job.env.update(site_criu(job, CANNOT_RESTORE))
        stop_and_resume(job)

    def test_an_old_one_is_passed_over_unless_it_is_chosen(self):
        job = self.job()
        path = site_criu(job, OLD)
        self.assertRegex(criu_finding(job, path)["detail"], "dumped and restored.*Passed over.*is CRIU 3.17")
        finding = criu_finding(job, {**path, "CKPT_CRIU": "criu"})
        self.assertIn("the oldest that will do is 3.19", finding["detail"])
        self.assertRegex("\n".join(finding["remedies"]), "^unset CKPT_CRIU.*$")


if __name__ == "__main__":
    harness.main()
