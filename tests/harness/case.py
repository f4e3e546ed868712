"""unittest, with jobs that are cleaned up, and reported on when a test fails."""

import sys
import unittest
from pathlib import Path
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


def record_skipped(result: unittest.TestResult) -> None:
    """Leaves the cases that were skipped, with their reasons, where ci/test finds them."""
    record = Build.current().directory / "tests" / "skipped" / f"system.{Path(sys.argv[0]).stem}"
    record.parent.mkdir(exist_ok=True)
    record.write_text("".join(f"{case.id().replace('__main__.', '')}: {reason}\n"
                              for case, reason in result.skipped))


def has_run_nothing(result: unittest.TestResult) -> bool:
    """Only a skipped method counts against testsRun: a skipped subtest or setUpClass does not."""
    methods = [case for case, _ in result.skipped
               if isinstance(case, unittest.TestCase) and not hasattr(case, "test_case")]
    return len(methods) >= result.testsRun


def main() -> None:
    result = unittest.main(verbosity=2, exit=False).result
    record_skipped(result)
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(EXIT_SKIPPED if has_run_nothing(result) else 0)
