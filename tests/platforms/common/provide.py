"""Installs what a scenario needs below HOME, once."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path
from typing import Callable

from harness import require
from harness.build import SOURCE

PREFIX = Path(os.environ["TEST_PREFIX"]).resolve()  # the installation under test
HOME = Path(os.environ.get("TEST_PLATFORMS", SOURCE / "build" / "platforms")).resolve()


def do(*line, **options) -> str:
    """Runs a command that must succeed, and returns its output."""
    done = subprocess.run([str(word) for word in line], stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, errors="replace", check=False, **options)
    require(done.returncode == 0,
            f"{' '.join(done.args)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def provided(name: str, recipe: str, make: Callable[[Path], object]) -> Path:
    """HOME/name, which `make` creates unless it has already finished for the same `recipe`."""
    HOME.mkdir(parents=True, exist_ok=True)
    place = HOME / name
    with (HOME / f"{name}.lock").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != recipe or not place.exists():
            print(f"providing {place}: {recipe}", flush=True)
            stamp.truncate(0)
            make(place)
            stamp.write(recipe)
    return place


def conda(name: str, *specs: str, glibc: str = "") -> Path:
    """The prefix of an environment with these packages of conda-forge, for this machine's or that `glibc`."""
    def make(prefix):
        require(shutil.which("micromamba"), "this scenario needs micromamba on PATH")
        verb = "install" if (prefix / "conda-meta").exists() else "create"
        do("micromamba", verb, "--yes", "--quiet", "--prefix", prefix, "--override-channels",
           "--channel", "conda-forge", *specs,
           env={**os.environ, **({"CONDA_OVERRIDE_GLIBC": glibc} if glibc else {})})

    return provided(name, " ".join(specs), make)


def apt_install(*packages: str) -> None:
    """Installs on this machine those of Debian's packages that it lacks."""
    listing = do("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n").splitlines()
    if missing := [package for package in packages if f"installed {package}" not in listing]:
        do("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", "install", "--no-install-recommends", *missing,
           env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def debian(suite: str, *packages: str, name: str = "") -> Path:
    """A root file system of that Debian release with these packages, from the mirror that apt uses."""
    def make(root):
        apt_install("mmdebstrap")
        mirrors = do("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
        require(mirrors, "apt knows no Debian mirror. Run `apt-get update`.")
        if root.exists():
            shutil.rmtree(root)
        do("mmdebstrap", "--variant=essential", f"--include={','.join(packages)}",
           "--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
           "--dpkgopt=path-exclude=/usr/share/locale/*",
           suite, root, f"deb {mirrors.split()[0]} {suite} main")

    return provided(name or suite, " ".join((suite, *packages)), make)
