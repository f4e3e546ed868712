"""Descriptors, threads, mappings and memory stay flat over many restarts in a row.

TEST_RESTARTS=200 makes it a soak.
"""
# test-once: yes

import os
from pathlib import Path

import harness

RESTARTS = int(os.environ.get("TEST_RESTARTS", "10"))
SETTLED_AFTER = 3
MOST_KIB_PER_RESTART = 256
MAPPINGS_THAT_COME_AND_GO = 8  # neighbours merge or not, by where they happen to lie


def measure(job):
    """Of rank 0, which is its shepherd's child."""
    proc = Path(f"/proc/{job.launch.rank(0).children()[0].pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return {
        "descriptors": len(list((proc / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "mappings": len((proc / "maps").read_text().splitlines()),
        "resident KiB": int(status["RssAnon"].split()[0]),
        "mapped KiB": int(status["VmData"].split()[0]),
    }


class ManyRestarts(harness.TestCase):
    def test_nothing_piles_up(self):
        job = self.job("worker", ranks=2)
        job.run()
        figures = []
        for _ in range(RESTARTS):
            job.stop()
            job.resume()
            figures.append(measure(job))
        job.finish()

        first, last = figures[SETTLED_AFTER - 1], figures[-1]
        print(f"after {SETTLED_AFTER} restarts: {first}\nafter {RESTARTS} restarts: {last}")
        # A file may be open for a moment, so the least of the last few counts.
        growth = {name: min(each[name] for each in figures[-3:]) - first[name] for name in first}
        self.assertLessEqual(growth["descriptors"], 0)
        self.assertLessEqual(growth["threads"], 0)
        self.assertLessEqual(growth["mappings"], MAPPINGS_THAT_COME_AND_GO)
        for name in ("resident KiB", "mapped KiB"):
            self.assertLess(growth[name], MOST_KIB_PER_RESTART * (RESTARTS - SETTLED_AFTER - 2), name)


if __name__ == "__main__":
    harness.main()
