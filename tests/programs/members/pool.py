"""pool.py METHOD [mpi]: a pool whose workers are in the middle of their tasks at each point."""

import multiprocessing
import os
import sys

import points


def task(point, number):
    before = os.getpid(), os.getppid()
    points.await_release(point)
    assert before == (os.getpid(), os.getppid())
    return point * number * number


def main():
    rank, add_up = 0, lambda value: value
    if "mpi" in sys.argv:
        import world
        rank, add_up = world.rank, world.allreduce
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        for point in points.POINTS:
            results = pool.starmap_async(task, [(point, rank + number) for number in range(6)])
            points.announce(point)
            points.report(f"sums.{rank}", point, add_up(sum(results.get())))


if __name__ == "__main__":
    main()
