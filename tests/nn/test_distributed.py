import os
import socket
import subprocess
import sys

import pytest
import torch


@pytest.mark.skipif(not torch.distributed.is_available(), reason="this build of torch has no torch.distributed")
def test_two_processes_train_as_pytorch_does(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    for _, interface in socket.if_nameindex():
        if interface in ("lo", "lo0"):
            environment["GLOO_SOCKET_IFNAME"] = interface
    command = [sys.executable, "-m", "support.distributed", str(tmp_path)]
    processes = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(2)]
    try:
        assert [process.wait(timeout=240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    for rank in (first, second):
        assert rank["launches"] and not rank["fallbacks"]
        torch.testing.assert_close(rank["ours"], rank["plain"], rtol=1e-4, atol=1e-5)
        assert {"conv_tiled", "batchnorm_update"} <= set(rank["compiled kernels"])
        torch.testing.assert_close(rank["compiled"], rank["plain"], rtol=1e-4, atol=1e-5)
        assert rank["sharded launches"] == rank["launches"]
        torch.testing.assert_close(rank["ours sharded"], rank["plain sharded"], rtol=1e-4, atol=1e-5)
    for name in ("0.conv.weight", "1.body.0.weight", "4.scale", "4.gemm.weight"):
        assert torch.equal(first["ours"][name], second["ours"][name])
        assert not torch.equal(first["ours"][name], first["start"][name])
