"""Official checkpoints by name, from Hugging Face."""

from pathlib import Path

from yolo_edge.errors import YoloEdgeError

REPOSITORY = "Ultralytics/YOLOv8"
LICENCE = "AGPL-3.0 (https://ultralytics.com/license)"
NAMES = tuple(f"yolov8{scale}" for scale in "nsmlx")


def download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, f"{name}.pt"))
    except Exception as error:  # the client lets its HTTP library's own errors through
        cause = str(error).strip().partition("\n")[0]
        raise YoloEdgeError(
            f"Cannot fetch {name}.pt from the Hugging Face repository {REPOSITORY}: {cause}\n"
            f"Download the file another way and pass its path: "
            f"`yolo-edge export path/to/{name}.pt -o {name}.bundle`."
        ) from error
