"""An executor of mpi4py.futures, whose workers are in their tasks at the first three points."""

from mpi4py.futures import MPIPoolExecutor

import points


def task(point, number):
    points.await_release(point)
    points.report(f"task.{point}.{number}", "done")
    return point * number


if __name__ == "__main__":
    with MPIPoolExecutor(max_workers=2) as executor:
        executor.bootup()
        for point in (1, 2, 3):
            results = [executor.submit(task, point, number) for number in range(5)]
            points.announce(point)
            points.report("sums", point, sum(result.result() for result in results))
    points.reach(4)
