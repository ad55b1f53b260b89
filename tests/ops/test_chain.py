"""Each activation and its derivative against PyTorch in float64, and the strings that name chains."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import fusedlab
from fusedlab.ops import chain

CHAINS = [*chain.ACTIVATIONS, "leaky_relu(-1.5)", "elu(0.3)", "mish leaky_relu(0.2) tanh"]
SOURCE = """
#include "library/pointwise/chain.cuh"
template <class... Chains>
__global__ void each(const float* x, float* y, float* dx, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  int row = 0;
  ((y[row * count + index] = Chains::apply(x[index], {}),
    dx[row++ * count + index] = Chains::backward(x[index], 2, {}, 0, 0, 0)), ...);
}
"""
SMALL = torch.logspace(-30, -1, 60)
LARGE = torch.tensor([20, 44, 45, 87, 89, 104, 1e4, 1e10, 1e13, 1e20, 1e38, torch.inf])
KINKS = torch.tensor([0.0, 3.0])
POSITIVE = torch.cat([SMALL, torch.linspace(0, 12, 2000), LARGE, KINKS, KINKS.nextafter(KINKS + 1) + 1e-30])


@pytest.mark.both_compilers
def test_activations_and_derivatives(device):
    x = torch.cat([POSITIVE, -POSITIVE, torch.tensor([torch.nan])])
    y, dx = torch.zeros(2, len(CHAINS), len(x), device=device)
    kernel = fusedlab.Kernel(SOURCE, f"each<{', '.join(map(chain.cpp_type, CHAINS))}>")
    kernel[len(x) // 256 + 1, 256](x.to(device), y, dx, len(x))
    for links, got, got_dx in zip(CHAINS, y.cpu().double(), dx.cpu().double(), strict=True):
        exact_x = x.double().requires_grad_()
        exact = chain.reference(links, exact_x)
        (exact_dx,) = torch.autograd.grad(exact, exact_x, torch.full_like(exact, 2))
        close = {"rtol": 1e-6, "equal_nan": True, "msg": lambda text, links=links: f"{links}: {text}"}
        torch.testing.assert_close(got, exact.detach(), atol=1e-6, **close)
        torch.testing.assert_close(got[: len(SMALL)], exact.detach()[: len(SMALL)], atol=0, **close | {"rtol": 3e-6})
        # At NaN, PyTorch's own scalar and vector code disagree on these two derivatives.
        known = slice(-1 if links.startswith(("elu", "hardswish")) else None)
        torch.testing.assert_close(got_dx[known], exact_dx[known], atol=2e-6, **close)


@pytest.mark.parametrize(
    ("module", "link"),
    [
        (nn.ReLU(inplace=True), "relu"),
        (nn.LeakyReLU(1e-5), "leaky_relu(1e-05)"),
        (nn.ELU(2), "elu(2.0)"),
        (nn.GELU(), "gelu"),
        (nn.GELU("tanh"), "gelu_tanh"),
        (nn.GELU("other"), None),
        (nn.ReLU6(), None),
        (type("Own", (nn.ReLU,), {})(), None),
    ],
)
def test_a_module_names_its_link(module, link):
    assert chain.link_of_module(module) == link
    if link:
        x = torch.linspace(-4, 4, 9)
        assert torch.equal(chain.reference(link, x), module(x.clone()))
        assert [str(parsed) for parsed in chain.links(link)] == [link]


def test_a_call_names_its_link():
    assert chain.link_of_call(functional.gelu, {}) == "gelu"
    assert chain.link_of_call(functional.gelu, {"approximate": "tanh"}) == "gelu_tanh"
    assert chain.link_of_call(functional.leaky_relu, {"inplace": True}) == "leaky_relu(0.01)"
    assert chain.link_of_call(functional.elu, {"alpha": torch.tensor(1.0)}) is None


@pytest.mark.parametrize("bad", ["norm relu norm", "add add", "swish", "relu(2)", "norm(1)", "elu(one)"])
def test_a_malformed_chain_is_refused(bad):
    with pytest.raises(ValueError, match=r"at most one|no link|convert"):
        chain.cpp_type(bad)
