"""What each kind of recipe trains: its networks, its phases and their losses."""

import torch

from sw.nn.binary_network import binary_preprocess, build_binary_network
from sw.nn.network import build_network, preprocess_for
from sw.nn.plane_network import build_plane_network
from sw.preprocess import Preprocess
from sw.recipe import AdderRecipe, BinaryRecipe, Recipe, segments
from sw.training.losses import FeatureDebiased, Segmenting, Sharpening, Supervised

# Each phase's name, with the parts of the recipe that do not bear on it.
Phases = dict[str, set[str]]


class AdderMethod:
    """A float teacher, then a quantized student that starts from it."""

    def __init__(self, recipe: AdderRecipe, classes: int):
        self.phases: Phases = {"teacher": {"quantization", "student"}, "student": set()}
        self.preprocess, self._schedule = preprocess_for(recipe.picture), recipe.student
        self._teacher = build_network(recipe, classes, quantized=False)
        self._student = build_network(recipe, classes, quantized=True)

    def loss(self, phase: str) -> Supervised:
        """To be called once the phases before `phase` are done."""
        if phase == "teacher":
            return Supervised(self._teacher)
        self._student.load_state_dict(self._teacher.state_dict(), strict=False)
        if self._schedule.feature_debias > 0:
            return FeatureDebiased(self._student, self._teacher, self._schedule)
        return Supervised(self._student)


class DirectMethod:
    """One network, quantized from its first step."""

    def __init__(self, preprocess: Preprocess, loss: Supervised):
        self.phases: Phases = {"training": set()}
        self.preprocess, self._loss = preprocess, loss

    def loss(self, phase: str) -> Supervised:
        return self._loss


def method_for(recipe: Recipe, classes: int) -> AdderMethod | DirectMethod:
    """With the weights that the recipe's seed gives."""
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        return _method_for(recipe, classes)


def _method_for(recipe: Recipe, classes: int) -> AdderMethod | DirectMethod:
    if isinstance(recipe, AdderRecipe):
        return AdderMethod(recipe, classes)
    if isinstance(recipe, BinaryRecipe):
        loss = Sharpening(build_binary_network(recipe, classes), recipe.training)
        return DirectMethod(binary_preprocess(recipe.picture), loss)
    network, smoothing = build_plane_network(recipe, classes), recipe.training.label_smoothing
    kind = Segmenting if segments(recipe) else Supervised
    return DirectMethod(preprocess_for(recipe.picture), kind(network, smoothing))
