"""A Horovod script with one line changed: mpirun -np 2 python train_torch.py"""

import torch

import ringfuse.torch as hvd  # In place of: import horovod.torch as hvd

hvd.init()
device = torch.device("cuda", hvd.local_rank()) if torch.cuda.is_available() else torch.device("cpu")
if device.type == "cuda":
    torch.cuda.set_device(device)
torch.manual_seed(hvd.rank())

model = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters(), compression=hvd.Compression.fp16)
hvd.broadcast_parameters(model.state_dict(), root_rank=0)

for step in range(1, 301):
    points = torch.randn(128, 2, device=device)
    is_outside = (points.norm(dim=1) > 1).long()
    optimizer.zero_grad()
    logits = model(points)
    torch.nn.functional.cross_entropy(logits, is_outside).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)  # The gradients are averaged already.
    optimizer.step()
    if step % 100 == 0:
        accuracy = hvd.allreduce((logits.argmax(1) == is_outside).float().mean(), name="accuracy")
        if hvd.rank() == 0:
            print(f"step {step} on {hvd.size()} ranks: accuracy {accuracy:.3f}")
