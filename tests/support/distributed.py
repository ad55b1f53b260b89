"""One of two processes that train under DDP and under FSDP. Run as `python -m support.distributed FOLDER RANK`."""

import copy
import datetime
import sys
from pathlib import Path
from unittest import mock

import torch
from support.cases import Unit, kernels_in, small_block, small_linear
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import fusedlab
from fusedlab.bench.plain import plain_twin
from fusedlab.nn.fusion import backend


def train(parallel, batches):
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.05)
    for x in batches:
        optimizer.zero_grad()
        parallel(x).sin().mean().backward()
        optimizer.step()


def replicated(model, batches):
    train(nn.parallel.DistributedDataParallel(model), batches)
    return model.state_dict()


def replicated_and_compiled(model, batches):
    """Dynamo cuts the graph at the end of each bucket, even inside a run, and hands the backend each part."""
    backend.inductor = lambda graph, inputs, *_: torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
    with mock.patch.object(distributed, "_DEFAULT_FIRST_BUCKET_BYTES", 32):
        parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=2e-4)
        train(torch.compile(parallel, backend=fusedlab.backend), batches)
    return model.state_dict()


def sharded(model, batches):
    """FSDP frees each part's weights after its forward, and gathers them into new memory for its backward."""
    mesh = init_device_mesh("cpu", (2,))
    for part in (model[0], model[1], model[4], model):
        fully_shard(part, mesh=mesh)
    train(model, batches)
    return {name: parameter.detach().full_tensor() for name, parameter in model.named_parameters()}


def main(folder, rank):
    store = distributed.FileStore(str(folder / "store"), 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=datetime.timedelta(minutes=2))
    torch.manual_seed(rank)  # other weights and other data: only DistributedDataParallel brings the ranks together
    model = nn.Sequential(small_block(), Unit(), nn.AdaptiveAvgPool1d(6), nn.Flatten(0, 1), small_linear())
    start, twin, batches = copy.deepcopy(model.state_dict()), plain_twin(model), torch.randn(3, 3, 4, 12)
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        ours = replicated(fusedlab.fuse(model), batches)
    with fusedlab.simulate("sm_75"), fusedlab.record() as compiled_log:
        found = {"compiled": replicated_and_compiled(copy.deepcopy(twin), batches)}
    found |= {"start": start, "ours": ours, "plain": replicated(twin, batches)}
    found["compiled kernels"] = kernels_in(compiled_log)
    with fusedlab.simulate("sm_75"), fusedlab.record() as sharded_log:
        found["ours sharded"] = sharded(copy.deepcopy(model), batches)
    found["plain sharded"] = sharded(copy.deepcopy(twin), batches)
    found["sharded launches"] = len(sharded_log.launches)
    torch.save(found | {"launches": len(log.launches), "fallbacks": len(log.fallbacks)}, folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
