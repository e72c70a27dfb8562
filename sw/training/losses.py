"""Losses: plain, for masks, for binary networks, and with Q-A2NN's feature de-biasing."""

from contextlib import ExitStack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sw.data.samples import IGNORED
from sw.nn.binary import Sign
from sw.nn.layers import Bias, Norm
from sw.recipe import BinarySchedule, StudentSchedule

TEMPERATURES = (1.0, 20.0)
FIRST_TEMPERATURE = 4.0


class Supervised(nn.Module):
    """Cross-entropy of `network`. Its state is all that a checkpoint must hold."""

    def __init__(self, network: nn.Sequential, smoothing: float = 0.0):
        super().__init__()
        self.network, self._smoothing = network, smoothing

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.network(inputs), labels, label_smoothing=self._smoothing)

    def reach(self, progress: float) -> None:
        """Called before each step with the share of the phase that is done."""

    def place(self, device: str) -> Supervised:
        return self.to(device)


class Segmenting(Supervised):
    """Cross-entropy plus Dice loss, which gives a rare class as much say as a common one."""

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        logs, known = self.network(inputs).log_softmax(1), labels != IGNORED
        classes = torch.arange(logs.shape[1], device=labels.device)
        truth, said = (
            (labels[:, None] == classes[:, None, None]).float(),
            logs.exp() * known[:, None],
        )
        shared, sizes = (said * truth).sum((0, 2, 3)), said.sum((0, 2, 3)) + truth.sum((0, 2, 3))
        entropy = -(logs * truth).sum() / known.sum().clamp_min(1)
        return entropy + 1 - ((2 * shared + 1) / (sizes + 1)).mean()


class Sharpening(Supervised):
    """Cross-entropy with smoothed labels, while the gradient of every sign narrows."""

    def __init__(self, network: nn.Sequential, schedule: BinarySchedule):
        super().__init__(network, schedule.label_smoothing)
        self._schedule = schedule

    def reach(self, progress: float) -> None:
        first, last = self._schedule.sharpness
        for module in self.modules():
            if isinstance(module, Sign):
                module.sharpness = first * (last / first) ** progress


class FeatureDebiased(Supervised):
    """Adds the distance to the teacher's norm outputs and softened probabilities (Eq. 24 to 31)."""

    def __init__(self, network: nn.Sequential, teacher: nn.Sequential, schedule: StudentSchedule):
        super().__init__(network)
        self._schedule = schedule
        self._teacher = (teacher.eval(),)  # In a tuple, it is neither trained nor saved.
        low, high = TEMPERATURES
        self.heat = nn.Parameter(torch.tensor((FIRST_TEMPERATURE - low) / (high - low)).logit())

    def place(self, device: str) -> Supervised:
        self._teacher[0].to(device)
        return super().place(device)

    def temperature(self) -> Tensor:
        """Bounded, and with a reversed gradient: descent moves it to where the loss is largest."""
        low, high = TEMPERATURES
        return low + (high - low) * torch.sigmoid(2 * self.heat.detach() - self.heat)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        logits, features = _with_features(self.network, inputs)
        with torch.no_grad():
            wanted_logits, wanted = _with_features(self._teacher[0], inputs)
        summed = self._schedule.feature_loss == "sum"
        intermediate = sum(
            F.mse_loss(ours.movedim(1, 3), theirs.movedim(1, 3))
            * (ours[0].numel() if summed else 1)
            for ours, theirs in zip(features[:-1], wanted[:-1], strict=True)
        )
        temperature = self.temperature()
        ours, theirs = (F.log_softmax(z / temperature, 1) for z in (logits, wanted_logits))
        last = temperature**2 * F.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        return F.cross_entropy(logits, labels) + self._schedule.feature_debias * (
            intermediate + last
        )


def _with_features(network: nn.Sequential, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Also returns what each norm gives, in the order in which they run."""
    features: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, Norm | Bias):
                hook = layer.activation.register_forward_pre_hook(lambda _, xs: features.extend(xs))
                hooks.enter_context(hook)
        return network(x), features
