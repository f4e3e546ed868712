"""unittest, with jobs that are cleaned up, and reported on when a test fails."""

import sys
import unittest
from typing import Any, Callable, Optional, TypeVar

from .build import Build
from .job import Job

EXIT_SKIPPED = 77  # tests/CMakeLists.txt tells CTest

AnyJob = TypeVar("AnyJob", bound=Job)


class TestCase(unittest.TestCase):
    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self.build = Build.current()
        self._error: Optional[BaseException] = None
        if hasattr(self, methodName):
            setattr(self, methodName, self._noting_errors(getattr(self, methodName)))

    def _noting_errors(self, method: Callable[[], None]) -> Callable[[], None]:
        def run() -> None:
            try:
                method()
            except unittest.SkipTest:
                raise
            except BaseException as error:
                self._error = error
                raise

        run.__dict__.update(method.__dict__)  # what unittest's decorators have noted
        return run

    def job(self, *arguments: Any, **options: Any) -> Job:
        """A Job that ends with this test. Within subTest(), use `with Job(...)` instead."""
        return self.adopt(Job(*arguments, **options))

    def adopt(self, job: AnyJob) -> AnyJob:
        self.addCleanup(lambda: job.close(self._error))
        return job


def main() -> None:
    result = unittest.main(verbosity=2, exit=False).result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(EXIT_SKIPPED if len(result.skipped) >= result.testsRun else 0)
