"""A program with no MPI, no children and no threads."""

import random

import points

generator = random.Random(7)
with open("losses", "w") as losses:
    for point in points.POINTS:
        print(sum(generator.random() for _ in range(1000)), file=losses, flush=point % 2)
        points.reach(point)
