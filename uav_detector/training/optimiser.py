"""Muon for dense convolutions and AdamW for the other parameters. The state is named tensors."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from uav_detector.models.pretrained import find_pretrained_module
from uav_detector.training.recipes import Recipe

_MOMENTUM = 0.9


def orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Push the singular values of (batch, rows, columns) toward 1 (Jordan et al. 2024)."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if is_tall else x


def compute_learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """A linear warm-up, a plateau, then a linear decay to zero."""
    warm_up_factor = (step + 1) / max(min(recipe.warmup_steps, steps // 4), 1)
    return recipe.learning_rate * min(warm_up_factor, 1.0, (1 - step / steps) / recipe.decay_share)


class Optimiser:
    def __init__(self, network: nn.Module, recipe: Recipe, matrix_dtype: torch.dtype) -> None:
        backbone = find_pretrained_module(network)
        pretrained = set(backbone.get_pretrained_parameters()) if backbone else ()
        by_rate_factor: dict[float, dict[str, Tensor]] = defaultdict(dict)
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                by_rate_factor[recipe.pretrained_rate if parameter in pretrained else 1][name] = (
                    parameter
                )
        self._groups = {
            rate_factor: _ParameterGroup(parameters, recipe.weight_decay, matrix_dtype)
            for rate_factor, parameters in by_rate_factor.items()
        }
        self.state = {n: t for group in self._groups.values() for n, t in group.state.items()}

    def step(self, rate: Tensor, steps_taken: Tensor) -> None:
        """The arguments are tensors, so that a CUDA graph reads their current values on each
        replay."""
        for rate_factor, group in self._groups.items():
            group.step(rate * rate_factor, steps_taken)


class _ParameterGroup:
    """Parameters that share a learning rate."""

    def __init__(
        self, parameters: dict[str, Tensor], weight_decay: float, matrix_dtype: torch.dtype
    ) -> None:
        self._weight_decay, self._matrix_dtype = weight_decay, matrix_dtype
        self._parameters = parameters
        # Matrices of one shape are orthogonalised together.
        self._muon_names: dict[torch.Size, list[str]] = defaultdict(list)
        self._adamw_names: list[str] = []
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            # A convolution with a bias is an output layer or a gate, which Muon suits poorly.
            has_bias = name.removesuffix("weight") + "bias" in self._parameters
            if parameter.ndim == 4 and parameter.shape[1] > 1 and not has_bias:
                self._muon_names[parameter.shape].append(name)
            else:
                self._adamw_names.append(name)
                self.state[f"{name}.square"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, rate: Tensor, steps_taken: Tensor) -> None:
        decayed: list[Tensor] = [p for p in self._parameters.values() if p.ndim > 1]
        torch._foreach_mul_(decayed, 1 - rate * self._weight_decay)
        for shape, names in self._muon_names.items():
            gradients, means = self._get_gradients(names), self._get_states(names, "mean")
            torch._foreach_lerp_(means, gradients, 1 - _MOMENTUM)
            nesterov_momentum = torch.stack(
                torch._foreach_lerp(gradients, means, _MOMENTUM)
            ).flatten(2)
            updates = orthogonalise_matrices(nesterov_momentum.to(self._matrix_dtype))
            # Match the RMS of an AdamW update, so that both optimisers use one learning rate.
            updates = updates.float() * (rate * 0.2 * max(updates.shape[1:]) ** 0.5)
            for name, update in zip(names, updates, strict=True):
                self._parameters[name].sub_(update.reshape(shape))
        adamw(
            [self._parameters[name] for name in self._adamw_names],
            self._get_gradients(self._adamw_names),
            self._get_states(self._adamw_names, "mean"),
            self._get_states(self._adamw_names, "square"),
            [],
            list(steps_taken.repeat(len(self._adamw_names)).unbind()),
            fused=True,
            capturable=rate.is_cuda,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=0.99,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _get_gradients(self, names: list[str]) -> list[Tensor]:
        gradients = [self._parameters[name].grad for name in names]
        return [gradient for gradient in gradients if gradient is not None]

    def _get_states(self, names: list[str], moment_name: str) -> list[Tensor]:
        return [self.state[f"{name}.{moment_name}"] for name in names]
