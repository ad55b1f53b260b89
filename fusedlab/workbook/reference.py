"""The right outputs of one case, and how far rounding can take each element from them.

Large elements must not excuse errors in small ones, yet a sum that cancels carries the rounding of its terms. The two
are told apart by perturbing the inputs: an element moves by about as much as its terms are large.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fusedlab.workbook import compare
from fusedlab.workbook.cases import Case
from fusedlab.workbook.compare import Mismatch, Outputs, Tolerance

_PERTURBATION = 2**-6  # well above TF32's rounding, which a reference may imitate
_DIRECTIONS = 6  # each is tried both ways, since a ReLU moves only one way
_MARGIN = 4  # between an element's movement and its scale, as a few directions give only a rough figure


class Reference:
    """`function` on float64 copies of `inputs`. It is called again only while some element is out of tolerance."""

    def __init__(self, function: Callable[..., Any], inputs: Case) -> None:
        self._function = function
        self.inputs = inputs
        self._estimates = self._estimate_scales()

    @cached_property
    def outputs(self) -> Outputs:
        return compare.named(self.inputs.for_reference().call(self._function), "the reference")

    @cached_property
    def _scales(self) -> Outputs:
        return {name: output.new_zeros((), dtype=torch.float64) for name, output in self.outputs.items()}

    def difference(self, got: Outputs, tolerance: Tolerance, only_written: bool = False) -> Mismatch | str | None:
        """The first output that is wrong: in its values, or, as a sentence, in its shape."""
        while True:
            scales = compare.paired(got, self._scales)
            found = compare.difference(got, self.outputs, tolerance, scales, only_written)
            if not isinstance(found, Mismatch):
                return found
            if not tolerance.relative or not self._widen():
                return replace(found, expected=found.expected.clone())  # whoever gets it may change it

    def _widen(self) -> bool:
        """Scales only grow, so stopping as soon as every element passes changes no verdict."""
        estimate = next(self._estimates, {})
        self._scales.update({name: self._scales[name].maximum(scale) for name, scale in estimate.items()})
        return bool(estimate)

    def _estimate_scales(self) -> Iterator[Outputs]:
        typical = {name: compare.root_mean_square(output) for name, output in self.outputs.items()}
        anything_moved = False
        for inputs in self._perturbed():
            movements = {name: error / _PERTURBATION for name, error in self._errors(inputs).items()}
            anything_moved |= any(movement.any() for movement in movements.values())
            if movements:
                yield {name: typical[name].clamp(by / _MARGIN, by * _MARGIN) for name, by in movements.items()}
        if not anything_moved:  # the outputs come from sizes alone, say
            yield typical
        # Some formulas cancel within themselves, as GELU's 1 + erf(x) does. PyTorch's own float32 shows by how much.
        errors = self._errors(self.inputs.for_reference(torch.float32))
        yield {name: _scale_of(error, self.outputs[name]).minimum(typical[name]) for name, error in errors.items()}

    def _perturbed(self) -> Iterator[Case]:
        for seed in range(_DIRECTIONS):
            for step in (_PERTURBATION, -_PERTURBATION):
                yield self.inputs.for_reference().mapped(_perturbing(seed, step))

    def _errors(self, inputs: Case) -> Outputs:
        try:
            outputs = compare.named(inputs.call(self._function), "the reference")
            return {name: compare.magnitude(outputs[name].double() - exact) for name, exact in self.outputs.items()}
        except Exception:  # these are not the user's inputs, and their function may refuse them
            return {}


def _perturbing(seed: int, step: float) -> Callable[[Tensor], Tensor]:
    """Moves a value by a part of its size, or of its tensor's spread if that is less: a large mean excuses nothing."""
    seeds = iter(range(seed << 16, seed + 1 << 16))

    def perturbed(tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        size = compare.magnitude(tensor)
        if tensor.numel() > 1:
            size = size.minimum(tensor.nan_to_num(0, 0, 0).std())
        generator = torch.Generator(tensor.device).manual_seed(next(seeds))
        return tensor + step * size * torch.randn(tensor.shape, generator=generator, device=tensor.device)

    return perturbed


def _scale_of(error: Tensor, expected: Tensor) -> Tensor:
    """For each element, a scale that allows the largest error among those that are at most a little larger."""
    sizes, order = compare.magnitude(expected).flatten().sort()
    largest = error.flatten()[order].cummax(0).values
    reach = torch.searchsorted(sizes, _MARGIN**2 * compare.magnitude(expected).contiguous(), right=True)
    return largest[reach - 1] * _MARGIN / compare.DEFAULT_TOLERANCE
