"""Each schedule's optimizer."""

from typing import Any

import torch
from torch import Tensor, nn

from sw.nn.layers import Bias
from sw.recipe import BinarySchedule, PlaneSchedule, Schedule

MOMENTUM = 0.9
# An odd polynomial that moves every singular value towards 1, from K. Jordan's Muon.
_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.7750, 2.0315), 4


def optimizer_for(loss: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    if not isinstance(schedule, BinarySchedule | PlaneSchedule):
        return torch.optim.SGD(loss.parameters(), rate, MOMENTUM, weight_decay=decay)
    filters = [p for p in loss.parameters() if p.dim() > 1]
    others: dict[str, Any] = {
        "params": [p for p in loss.parameters() if p.dim() <= 1],
        "weight_decay": 0.0,
    }
    if isinstance(schedule, BinarySchedule) or schedule.optimizer == "adam":
        return torch.optim.AdamW(
            [{"params": filters}, others], rate, weight_decay=decay, fused=True
        )
    free = [layer.source.weight for layer in loss.modules() if isinstance(layer, Bias)]
    turned = [p for p in filters if not any(p is weight for weight in free)]
    return Turning(turned, [{"params": free}, others], rate, decay)


class Turning(torch.optim.AdamW):
    """Turns filters whose length a norm cancels by about `lr` radians a step, as Muon does.

    A layer's step is made orthogonal, so that weak directions learn as fast as strong ones.
    `others` are left to AdamW.
    """

    def __init__(self, filters: list[nn.Parameter], others: list[dict], lr: float, decay: float):
        super().__init__([{"params": filters}, *others], lr, weight_decay=decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for weight in group["params"]:
            state, grad, weight.grad = self.state[weight], weight.grad, None
            velocity = state.setdefault("momentum_buffer", torch.zeros_like(weight))
            direction = grad.add(velocity.mul_(MOMENTUM).add_(grad), alpha=MOMENTUM).flatten(1)
            if weight.shape[1] > 1:  # Depthwise filters have no input in common.
                direction = _orthogonal(direction)
            rows = weight.view(len(weight), -1)
            rows.copy_(_unit(rows).sub_(_unit(direction), alpha=group["lr"]))
        return super().step(closure)


def _unit(rows: Tensor) -> Tensor:
    return nn.functional.normalize(rows, eps=1e-20)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix, (linear, cubic, quintic) = matrix / matrix.norm().clamp_min(1e-20), _NEWTON_SCHULZ
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, factor, matrix, beta=linear)
    return matrix
