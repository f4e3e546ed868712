"""For scenarios that drive tests/programs/data_script.c."""

import re
from typing import Any

from .case import TestCase
from .launch import Launch


class ScriptedSets(TestCase):
    def setUp(self) -> None:
        self.the_job = self.job("data_script")

    def write(self, script: str) -> None:
        (self.the_job.work / "script").write_text(script)

    def start(self, script: str, *arguments: str, **options: Any) -> Launch:
        self.write(script)
        self.the_job.forget()
        return self.the_job.start(*self.the_job.line, *arguments, **options)

    def results(self, word: str) -> list[int]:
        output = self.the_job.launch.output
        return [int(text) for text in re.findall(rf"^{word}: (\S+)$", output, re.MULTILINE)]
