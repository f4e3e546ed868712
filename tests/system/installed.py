"""Copies installed outside the checkout, from a Debian package and from a git URL, run the demo."""
# test-alone: yes
# test-mpi: openmpi

import os
import re
import shutil

import harness
from harness.build import SOURCE

BUILDING = 1200  # seconds; with ccache it takes a few
CONSUMER = """\
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(MPI REQUIRED)
find_package(ckptpmpi REQUIRED)
add_executable(heat heat.c)
target_link_libraries(heat PRIVATE MPI::MPI_C ckptpmpi::ckptpmpi)
"""


class Installed(harness.TestCase):
    def setUp(self):
        self.scratch = self.job()

    def do(self, *line, env=None):
        launch = self.scratch.spawn(*line, env=env)
        return launch.expect_exit(0, BUILDING)

    def expect_every_library(self, prefix):
        for name in ("libckptpmpi.so", "libckptpmpi-child.so", "ckptpmpi/guest-mpich.so",
                     "ckptpmpi/guest-openmpi.so", "ckptpmpi/enter.so", "ckptpmpi/spank.so"):
            self.assertTrue((prefix / "lib" / name).is_file(), f"{prefix} lacks {name}")

    def run_demo(self, prefix):
        output = self.do(prefix / "share/doc/ckptpmpi/examples/demo", prefix, self.build.mpi)
        self.assertIn("The job resumed", output)

    def run_heat(self, program):
        """Data sets work only if the program's MPI calls reach the library first."""
        line = self.build.launch_line(2, {"CKPT_DIR": f"{program}.ckpt"})
        self.do(*line, program, 8, 2, 1)
        self.assertIn("finished", self.do(self.build.command, "status", f"{program}.ckpt"))

    def test_the_debian_packages_install_side_by_side(self):
        work = self.scratch.work
        builds = [self.build, self.build.other()]
        for build in builds:
            self.do("cpack", "--config", build.directory / "CPackConfig.cmake", "-B", work)
        root = work / "root"
        for directory in ("var/lib/dpkg/updates", "var/lib/dpkg/alternatives", "etc/alternatives", "var/log"):
            (root / directory).mkdir(parents=True)
        (root / "var/lib/dpkg/status").touch()
        dpkg = ["dpkg", f"--root={root}", f"--log={root}/log",
                "--force-depends,script-chrootless,not-root,bad-path"]
        self.do(*dpkg, "--install", *work.glob("*.deb"))
        for build in builds:
            self.assertIn("mpich, openmpi", self.do(root / f"usr/bin/ckptpmpi.{build.mpi}", "--version"))
            self.expect_every_library(root / "usr/lib/ckptpmpi" / build.mpi)
        self.assertEqual(os.readlink(root / "etc/alternatives/ckptpmpi"),
                         "/usr/lib/ckptpmpi/openmpi/bin/ckptpmpi")
        self.run_demo(root / "usr/lib/ckptpmpi/openmpi")
        self.do(*dpkg, "--remove", *(f"ckptpmpi-{build.mpi}" for build in builds))
        self.assertEqual([path for path in root.glob("usr/**/*") if not path.is_dir()], [])

    def test_a_clone_builds_installs_and_can_be_moved(self):
        work = self.scratch.work
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost",
               f"--git-dir={work}/origin.git", f"--work-tree={SOURCE}"]
        self.do("git", "init", "--quiet", "--bare", "origin.git")
        self.do(*git, "add", "--all")
        self.do(*git, "commit", "--quiet", "--message=The working tree")
        self.do("git", "clone", "--quiet", (work / "origin.git").as_uri(), "clone")
        self.do("cmake", "-S", "clone", "--preset", self.build.mpi, "-DBUILD_TESTING=OFF")
        self.do("cmake", "--build", f"clone/build/{self.build.mpi}")
        self.do("cmake", "--install", f"clone/build/{self.build.mpi}", "--prefix", "first")
        shutil.rmtree(work / "clone")
        prefix = (work / "first").rename(work / "moved")
        self.expect_every_library(prefix)
        self.run_demo(prefix)

        heat = shutil.copy(prefix / "share/doc/ckptpmpi/examples/heat.c", work)
        flags = self.do("pkg-config", "--cflags", "--libs", "ckptpmpi",
                        env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")})
        self.do(self.build.mpicc, heat, "-o", "heat", *flags.split())
        self.run_heat(work / "heat")
        (work / "CMakeLists.txt").write_text(CONSUMER)
        self.do("cmake", "-B", "consumer", f"-DCMAKE_PREFIX_PATH={prefix}",
                f"-DMPI_C_COMPILER={self.build.mpicc}")
        self.do("cmake", "--build", "consumer")
        self.run_heat(work / "consumer" / "heat")

    def test_the_manual_names_every_setting_command_and_option(self):
        settings = re.findall(r'"(CKPT_[A-Z_]*[A-Z])"', (SOURCE / "base" / "settings.cpp").read_text())
        self.assertIn("CKPT_DIR", settings)
        for setting in settings:
            self.assertIn(f".B {setting}\n", (SOURCE / "man" / "ckptpmpi.7").read_text())
        page = (SOURCE / "man" / "ckptpmpi.1").read_text().replace("\\-", "-")
        listing = self.do(self.build.command, "--help").partition("Subcommands:\n")[2].partition("\n\n")[0]
        commands = [line.split()[0] for line in listing.splitlines()]
        self.assertIn("checkpoint", commands)
        for command in commands:
            self.assertIn(f".B {command}\n", page)
            options = self.do(self.build.command, command, "--help").partition("Options:")[2]
            for option in re.findall(r"--[a-z][a-z-]*", options):
                self.assertIn(option, page)


if __name__ == "__main__":
    harness.main()
