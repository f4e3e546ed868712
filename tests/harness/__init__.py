"""Runs real jobs for the tests. docs/internals/testing.md shows how."""

from .build import Build
from .case import TestCase, main
from .holds import Held, Holds
from .job import EXIT_STOPPED, Job
from .launch import Launch, Process
from .waiting import Failure, require, wait_until

__all__ = [
    "EXIT_STOPPED", "Build", "Failure", "Held", "Holds", "Job", "Launch", "Process", "TestCase",
    "main", "require", "wait_until",
]
