"""Epoch after epoch: learn, validate, and keep the result."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import torch
from torch import Tensor, nn

from yolo_edge.errors import YoloEdgeError
from yolo_edge.model import stored
from yolo_edge.model.anchor_heads import AnchorHead
from yolo_edge.progress import Progress
from yolo_edge.recipe import Recipe
from yolo_edge.train.anchors import anchor_loss
from yolo_edge.train.batches import Batches, Targets
from yolo_edge.train.data import Split
from yolo_edge.train.folder import LOSS, Row, RunFolder, score_names
from yolo_edge.train.losses import Terms, anchor_free_loss, class_loss
from yolo_edge.train.optimiser import Optimiser
from yolo_edge.train.team import Team
from yolo_edge.train.validation import validate

_PLOT_SECONDS = 60  # drawing takes longer than a small set's epoch


@dataclass
class Loop:
    start: stored.Stored
    refining: bool
    recipe: Recipe
    settings: dict[str, Any]  # what a resumed run must repeat
    batches: Batches
    held_out: Split
    folder: RunFolder
    team: Team
    progress: Progress

    def __post_init__(self) -> None:
        device = self.team.device
        self._network = self.start.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = Optimiser(
            self._network, self.recipe, len(self.batches), device, self.refining
        )
        self.history: list[Row] = list(self.start.training.get("history", ()))
        if self.history:
            self._optimiser.restore(self.start.state)
        self._model = self._network.train()
        if self.team.size > 1:
            self._model = nn.parallel.DistributedDataParallel(self._network)

    def run(self, on_epoch: Callable[[Row], None]) -> None:
        if self.team.leads and not self.history:
            self._keep(finished=False)  # marks the folder as a run's
        plotted = perf_counter()
        for epoch in range(len(self.history), self.recipe.epochs):
            began, scores = perf_counter(), {}
            losses = self._learn(epoch)
            if self.team.leads:
                average, device = self._optimiser.average, self.team.device
                scores = validate(average, self.held_out, self.recipe.batch, device)
            row = {"epoch": epoch + 1, **losses, **self.team.from_leader(scores)}
            row |= {"learning rate": self._optimiser.rate, "seconds": perf_counter() - began}
            self.history.append(row)

            stale = epoch + 1 - best_of(self.history[::-1])["epoch"]  # a tie is no progress
            finished = epoch + 1 == self.recipe.epochs or 0 < self.recipe.patience <= stale
            if self.team.leads:
                self.folder.write_table(self.history)
                if finished or perf_counter() - plotted > _PLOT_SECONDS:
                    self.folder.write_curves(self.history)
                    plotted = perf_counter()
                self._keep(finished)
                on_epoch(row)
            if finished:
                break
        self.team.from_leader(None)  # no process returns before the files are written

    def _learn(self, epoch: int) -> Row:
        optimiser, count = self._optimiser, len(self.batches)
        task, sums = f"Epoch {epoch + 1} of {self.recipe.epochs}", []
        for index, (images, targets) in enumerate(self.batches.of_epoch(epoch)):
            self.progress(task, index, count)
            steps = optimiser.prepare(epoch, index)
            with nullcontext() if steps or self.team.size == 1 else self._model.no_sync():
                with torch.autocast(images.device.type, enabled=optimiser.mixed_precision):
                    outputs = self._model(images)
                terms = self._loss(outputs, targets)
                values = torch.stack(list(terms.values()))
                # The gains are stated for a sum over the images; a classifier's loss is a mean.
                scale = 1 if self._network.head.task == "classify" else self.recipe.batch
                optimiser.backward(values.sum() * scale)
            if steps:
                optimiser.step()
            sums.append(values.detach())
        means = self.team.mean(torch.stack(sums).nanmean(0))
        if not all(weights.isfinite().all() for weights in self._network.state_dict().values()):
            raise YoloEdgeError(
                f"Training diverged in epoch {epoch + 1}: the weights are no longer finite. "
                f"{self.folder.path} keeps the earlier epochs. Start again with a lower lr."
            )
        return {name + LOSS: mean for name, mean in zip(terms, means.tolist(), strict=True)}

    def _loss(self, outputs: Sequence[Tensor], targets: Targets) -> Terms:
        head, last = self._network.head, self._network.layers[-1]
        if head.task == "classify":
            return class_loss(outputs, targets)
        if isinstance(last, AnchorHead):
            return anchor_loss(outputs, targets, head, last)
        return anchor_free_loss(outputs, targets, head)

    def _keep(self, finished: bool) -> None:
        """`last` comes second: an epoch that it does not record is simply run again."""
        model = self.start._replace(network=self._optimiser.average, state={})
        if self.history and best_of(self.history) is self.history[-1]:
            stored.save(self.folder.best, model._replace(training=self.history[-1]), half=True)
        training = {"settings": self.settings, "history": self.history, "finished": finished}
        state = {} if finished else self._optimiser.state()
        stored.save(self.folder.last, model._replace(training=training, state=state), half=False)


def best_of(history: Sequence[Row]) -> Row:
    """By the task's main score; of equals, the last."""
    main = score_names(history[0])[0]
    return max(reversed(history), key=lambda row: row[main])
