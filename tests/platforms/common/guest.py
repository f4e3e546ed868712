"""Boots Debian's own kernel in QEMU, for what this machine's may lack: Yama, NFS and RDMA verbs.

The guest's root is this machine's, with some more packages on top. What it writes stays in its memory, and it
has no network device. The processor is emulated, so no /dev/kvm is needed and all is 10 to 30 times slower.
The guest's clock counts its instructions, so that a busy machine makes no deadline pass.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Mapping, Sequence

from harness import require

from .provide import apt_install, do, provided

BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
VERDICT = "the guest's command has ended with"
INIT = """#!/busybox sh
set -e
alias mount='/busybox mount' mkdir='/busybox mkdir'
for module in /modules/*; do /busybox insmod "$module"; done
mkdir -p /machine /packages /memory /root
for share in machine packages; do
  mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=262144,cache=loose $share /$share
done
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/packages:/machine,upperdir=/memory/upper,workdir=/memory/work root /root
for each in proc:proc sysfs:sys tracefs:sys/kernel/tracing devtmpfs:dev devpts:dev/pts tmpfs:dev/shm \\
    tmpfs:run tmpfs:mnt; do
  mkdir -p "/root/${each#*:}"
  mount -t "${each%:*}" none "/root/${each#*:}"
done
/busybox cp /command /root/run
exec /busybox switch_root /root /bin/bash /run/command
"""
COMMAND = """export PATH=/usr/sbin:/usr/bin
ln -s /proc/self/fd /dev/fd
hostname guest
echo 127.0.0.1 localhost guest >/etc/hosts
ip link set lo up
env --ignore-environment PATH=$PATH HOME=/root TMPDIR=/mnt {line} </dev/null 2>&1
echo "{verdict} $?"
busybox poweroff -f
"""
UNPACK = 'set -o pipefail; dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink'


def unpack_packages(packages: Sequence[str]) -> Path:
    """The kernel and the packages, with what this machine lacks of their needs. None is installed here."""
    def make(tree):
        shutil.rmtree(tree, ignore_errors=True)
        for name in ("bin", "sbin", "lib"):
            (tree / "usr" / name).mkdir(parents=True)
            (tree / name).symlink_to(f"usr/{name}")
        kernel = re.search(r"Depends: (linux-image-\S+)", do("apt-cache", "depends", "linux-image-amd64"))[1]
        with tempfile.TemporaryDirectory() as cache:
            do("apt-get", "-qq", "-o", f"Dir::Cache::archives={cache}", "-o", "Debug::NoLocking=1", "install",
               "--download-only", "--reinstall", "--no-install-recommends", kernel, *wanted)
            for package in Path(cache).glob("*.deb"):
                do("bash", "-c", UNPACK, "bash", package, cwd=tree)
        do("/sbin/depmod", "--basedir", tree, release_in(tree))

    wanted = ("busybox-static", *packages)
    return provided("guest", " ".join(wanted), make)


def release_in(tree: Path) -> str:
    modules, = (tree / "lib/modules").iterdir()
    return modules.name


def write_initrd(tree: Path, line: Sequence[str], work: Path) -> Path:
    content = work / "initrd"
    (content / "modules").mkdir(parents=True)
    plan = do("/sbin/modprobe", f"--dirname={tree}", f"--set-version={release_in(tree)}", "--show-depends",
              "--all", *BOOT_MODULES)
    for number, module in enumerate(dict.fromkeys(re.findall(r"(?m)^insmod (.*?) *$", plan))):
        shutil.copy(module, content / "modules" / f"{number:02}-{Path(module).name}")
    shutil.copy(tree / "bin/busybox", content)
    (content / "command").write_text(COMMAND.format(line=shlex.join(line), verdict=VERDICT))
    (content / "init").write_text(INIT)
    (content / "init").chmod(0o755)
    do("sh", "-c", "find . | ./busybox cpio -o -H newc >../initrd.cpio", cwd=content)
    return work / "initrd.cpio"


def qemu_line(tree: Path, initrd: Path) -> list[str]:
    line = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
            "-accel", "tcg", "-cpu", "Westmere", "-icount", "shift=2", "-m", "4G",
            "-kernel", f"{tree}/boot/vmlinuz-{release_in(tree)}", "-initrd", str(initrd),
            "-append", "console=ttyS0 loglevel=2 panic=-1 mitigations=off"]
    for tag, path in (("machine", "/"), ("packages", tree)):
        line += ["-virtfs",
                 f"local,mount_tag={tag},path={path},readonly=on,security_model=none,multidevs=remap"]
    return line


def run_in_guest(line: Sequence[str], variables: Mapping[str, str], packages: Sequence[str],
                 seconds: int = 3600) -> int:
    """Runs a command as the guest's root, shows its output as it comes, and returns its exit status."""
    apt_install("qemu-system-x86", "kmod")
    tree = unpack_packages(packages)
    settings = [f"{name}={value}" for name, value in variables.items()]
    status = None
    with tempfile.TemporaryDirectory() as work:
        qemu = qemu_line(tree, write_initrd(tree, [*settings, *line], Path(work)))
        with subprocess.Popen(["timeout", "--foreground", str(seconds), *qemu], stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, text=True, errors="replace") as guest:
            for row in guest.stdout:
                print(row, end="", file=sys.stderr, flush=True)
                if VERDICT in row:
                    status = int(row.split()[-1])
    require(status is not None, f"the guest has crashed, or has not finished within {seconds} s")
    return status
