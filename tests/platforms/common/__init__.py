"""What the scenarios of tests/platforms/ share. `ci/platforms` runs them against the unpacked archive."""

from .builds import installed_build, main, run_program
from .provide import HOME, PREFIX, apt_install, conda, debian, provided
from .system import System

__all__ = ["HOME", "PREFIX", "System", "apt_install", "conda", "debian", "installed_build", "main",
           "provided", "run_program"]
