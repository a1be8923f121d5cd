"""A DistributedDataParallel script with its back end changed: mpirun -np 2 python train_ddp.py"""

import os

import torch
import torch.distributed as dist

import ringfuse.torch  # noqa: F401 (registers the back end)

dist.init_process_group("ringfuse")  # In place of "nccl" or "gloo". It needs no address or port.
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")
if device.type == "cuda":
    torch.cuda.set_device(device)
torch.manual_seed(dist.get_rank())

model = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2)).to(device)
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

for step in range(1, 301):
    points = torch.randn(128, 2, device=device)
    is_outside = (points.norm(dim=1) > 1).long()
    optimizer.zero_grad()
    logits = model(points)
    torch.nn.functional.cross_entropy(logits, is_outside).backward()
    optimizer.step()
    if step % 100 == 0:
        accuracy = (logits.argmax(1) == is_outside).float().mean()
        dist.all_reduce(accuracy, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            print(f"step {step} on {dist.get_world_size()} ranks: accuracy {accuracy:.3f}")
dist.destroy_process_group()
