"""Train each task and head on the synthetic scenes, and score it on unseen ones after export."""

import argparse
from pathlib import Path
from typing import Any

import torch

from yolo_edge import Detector
from yolo_edge.exporter import export
from yolo_edge.measure.evaluate import evaluate
from yolo_edge.measure.labels import open_labelled
from yolo_edge.model.architectures import task_of
from yolo_edge.model.checkpoint import load_checkpoint
from yolo_edge.sample.dataset import write_dataset
from yolo_edge.train import train
from yolo_edge.train.data import Split
from yolo_edge.train.folder import summary
from yolo_edge.train.validation import validate

ARCHITECTURES = ["yolov10p", *(f"yolov8p-{kind}" for kind in "cls obb pose seg anchors".split())]
SETTINGS: dict[str, Any] = {"nominal_batch": 16, "lr": 0.004, "warmup_epochs": 1, "close_mosaic": 3}


def torch_scores(checkpoint: Path, data: Path, imgsz: int) -> dict[str, float]:
    network = load_checkpoint(checkpoint).network
    images, truths = open_labelled(data, network.head)
    return validate(
        network, Split(images, truths or [], imgsz, network.head), 16, torch.device("cpu")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the datasets, runs and bundles")
    parser.add_argument("architectures", nargs="*", default=ARCHITECTURES)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--imgsz", type=int, default=160)
    given = parser.parse_args()

    for name in given.architectures:
        task = task_of(name)
        assert task, f"{name} is not an architecture"
        data, run = given.folder / task, given.folder / name
        if not data.exists():
            write_dataset(data, task)
        size = given.imgsz if task != "classify" else 64
        trained = train(
            name,
            data,
            run,
            epochs=given.epochs,
            imgsz=size,
            on_epoch=lambda row: print(summary(row)),
            **SETTINGS,
        )
        unseen = data / "test"
        scores = {"PyTorch": torch_scores(trained.checkpoint, unseen, size)}
        export(trained.checkpoint, run / "bundle", targets=["host"])
        with Detector(run / "bundle", "openvino", "fp32") as detector:
            scores["OpenVINO"] = evaluate(detector, unseen).metrics
        for where, metrics in scores.items():
            figures = ", ".join(f"{metric} {value:.1f}" for metric, value in metrics.items())
            print(f"| {name} | {where} | {figures} |")


if __name__ == "__main__":
    main()
