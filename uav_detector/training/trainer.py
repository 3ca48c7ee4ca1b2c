"""A network in training: its weights, their moving average, and the optimiser's state."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from uav_detector.core.card import ModelCard
from uav_detector.core.errors import TrainingError
from uav_detector.inference.detector import Detector
from uav_detector.models.blocks import OdConv
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network
from uav_detector.training import hardware
from uav_detector.training.data.batches import Batch, Targets
from uav_detector.training.data.photometric import apply_photometric_augmentation
from uav_detector.training.data.rendering import CropRenderer
from uav_detector.training.distillation import Teacher, compute_hint_loss
from uav_detector.training.distributed import DistributedContext
from uav_detector.training.graphed_step import GraphedStep, Step
from uav_detector.training.losses import compute_losses
from uav_detector.training.network_backend import wrap_as_detector
from uav_detector.training.optimiser import Optimiser
from uav_detector.training.recipes import Recipe
from uav_detector.training.verifier_crops import ProposalSampler

_INITIAL_TEMPERATURE = 30.0
_ANNEALING_WARMUP_MULTIPLE = 3


class Trainer:
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        renderer: CropRenderer,
        context: DistributedContext,
        anneal: bool,
        teacher: Teacher | None = None,
        proposal_sampler: ProposalSampler | None = None,
    ) -> None:
        """`anneal` starts ODConv at a high temperature, and is meant for untrained weights only."""
        self._recipe, self._renderer, self._anneal = recipe, renderer, anneal
        self._teacher, self._proposal_sampler = teacher, proposal_sampler
        self.device = device = context.device
        self._dtype = hardware.select_compute_dtype(device)
        self.network = network.to(device).train()
        self.network.to(memory_format=torch.channels_last)
        self.ema = copy.deepcopy(self.network).eval().requires_grad_(False)
        if device.type == "cpu":
            hardware.tune_for_cpu(self.network)
        self._features: list[Tensor] = []  # the head's finest input, in a step with a teacher
        if teacher:
            self.network.head.register_forward_pre_hook(lambda _, x: self._features.append(x[0][0]))
        self._rate, self._step = torch.zeros((), device=device), torch.zeros((), device=device)
        self._run_step: Step = self._run_eager_step
        # The hint loss uses a linear solver, which a CUDA graph may be unable to capture.
        if device.type == "cuda" and context.size == 1 and not teacher:
            self._run_step = GraphedStep(self._run_eager_step)
        self._parallel_network: nn.Module = self.network
        if context.size > 1:
            self._parallel_network = DistributedDataParallel(self.network, broadcast_buffers=False)
        self._optimiser = Optimiser(self.network, recipe, self._dtype)
        self._gates = [module for module in self.network.modules() if isinstance(module, OdConv)]
        self._trained_tensors, self._ema_tensors = (
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self.network, self.ema)
        )

    def get_state_tensors(self) -> dict[str, Tensor]:
        """All state, by name. Copying into these tensors restores it."""
        parts = {
            "network": self.network.state_dict(),
            "average": self.ema.state_dict(),
            "optimiser": self._optimiser.state,
        }
        return {f"{part}/{name}": t for part, state in parts.items() for name, t in state.items()}

    def prepare_batch(self, batch: Batch) -> tuple[Tensor, Targets]:
        """Render and augment `batch`, and return the network's inputs and targets."""
        pixels = self._renderer.render_batch(batch.request)
        images = apply_photometric_augmentation(
            pixels, self._recipe, batch.augmentation, batch.seed
        )
        if self._proposal_sampler:
            return self._proposal_sampler.sample_crops(images, batch.targets, batch.seed)
        return images, batch.targets

    def create_detector(self, network: Network, card: ModelCard) -> Detector:
        """The inference pipeline with `network` as its detector, or as its verifier if one is being
        trained."""
        if sampler := self._proposal_sampler:
            return wrap_as_detector(sampler.network, sampler.card, self.device, network)
        return wrap_as_detector(network, card, self.device)

    def train_step(self, batch: Batch, step: int, rate: float) -> dict[str, float]:
        if self._anneal:
            annealing_factor = max(
                1 - step / max(_ANNEALING_WARMUP_MULTIPLE * self._recipe.warmup_steps, 1), 0
            )
            for gate in self._gates:
                gate.temperature.fill_(1 + (_INITIAL_TEMPERATURE - 1) * annealing_factor)
        self._rate.fill_(rate)
        self._step.fill_(step)
        images, targets = self.prepare_batch(batch)
        if self._teacher:
            targets = self._teacher.add_targets(images, targets, batch.distil)
        terms = self._run_step(images, targets)
        decay = min(self._recipe.ema_decay, step / (step + 9))
        torch._foreach_lerp_(self._ema_tensors, self._trained_tensors, 1 - decay)
        loss_values = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        gradient = loss_values.pop("gradient")
        metrics = {f"{name} loss": value for name, value in loss_values.items()} | {
            "gradient": gradient
        }
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise TrainingError(
                    f"the {name} became {value} at step {step}, with learning rate {rate:.2g}; "
                    "the last checkpoint is intact, and a lower --learning-rate may help"
                )
        return loss_values

    def _run_eager_step(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Returns the loss's terms, and the norm of its gradient."""
        self.network.zero_grad()
        maps = self._forward_autocast(images)
        targets = targets.to(self.device)
        terms = compute_losses(self.network.head, maps, targets, self._recipe)
        if self._teacher:
            assert isinstance(self.network.head, DirectHead)
            class_logits = self.network.head.flatten_levels(maps)[1]
            terms["hint"] = compute_hint_loss(self._features.pop(), class_logits, targets)
        torch.autograd.backward(torch.stack(list(terms.values())).sum())
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 10.0, foreach=True)
        self._optimiser.step(self._rate, self._step)
        return {name: term.detach() for name, term in terms.items()} | {"gradient": norm}

    def _forward_autocast(self, images: Tensor) -> list[Tensor]:
        use_autocast = self._dtype == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16, use_autocast, cache_enabled=False):
            maps: list[Tensor] = self._parallel_network(images)
        return maps
