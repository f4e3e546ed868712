"""Trains a small model with PyTorch, whose ranks talk over gloo's own TCP connections and not over MPI."""

import os

import torch
import torch.distributed

import points

rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
torch.manual_seed(rank)
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", rank=rank, world_size=size)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for point in points.POINTS:
    points.announce(point)
    for _ in range(100):
        optimizer.zero_grad()
        inputs = torch.randn(32, 64)
        loss = (model(inputs) - inputs).square().mean()
        loss.backward()
        optimizer.step()
    points.report(f"losses.{rank}", loss.item())
    if rank == 0:
        points.await_release(point)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
