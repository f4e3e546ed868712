"""Another root file system, in which commands run on this kernel."""

import os
import pwd
import subprocess
from pathlib import Path

from harness import Job, require
from harness.build import SOURCE

from .provide import HOME, PREFIX

# Not chroot, inside which nobody may make a user namespace.
BECOME_ROOT = """
set -e
root=$1
shift
mount --bind "$root" "$root"
for place; do mkdir -p "$root$place" && mount --rbind "$place" "$root$place"; done
cd "$root"
mkdir -p .host
pivot_root . .host
echo ready
read -r _
"""
PATH = "/usr/local/bin:/usr/bin:/bin"


class System:
    """Needs root. The checkout, HOME, PREFIX and /tmp are inside at the same paths."""

    def __init__(self, root: Path) -> None:
        require(os.geteuid() == 0, "only root can enter another root file system")
        (root / "etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
        line = ["unshare", "--mount", "sh", "-c", BECOME_ROOT, "sh", root, "/dev", "/proc", "/sys", "/tmp",
                SOURCE, HOME, PREFIX]
        self._holder = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                        env={"PATH": f"{PATH}:/usr/sbin:/sbin"})
        require(self._holder.stdout.readline() == "ready\n", f"{root} cannot be entered")

    def enter(self, directory: Path = Path("/"), user: str = "root") -> list[str]:
        """What goes before a command that is to run inside."""
        entry = pwd.getpwnam(user)
        return ["nsenter", f"--target={self._holder.pid}", "--mount", f"--setuid={entry.pw_uid}",
                f"--setgid={entry.pw_gid}", "/usr/bin/env", f"--chdir={directory}", f"PATH={PATH}",
                f"USER={user}", "LC_ALL=C"]

    def job(self, *arguments, **options) -> Job:
        """A Job all of whose commands run inside, as an ordinary user."""
        job = Job(*arguments, ordinary_user=True, **options)
        job.prefix = [*self.enter(job.work, "nobody"), f"HOME={job.root}"]
        return job

    def close(self) -> None:
        self._holder.communicate()
