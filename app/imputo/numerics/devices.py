"""Chooses where tensors live."""

import torch

from imputo.errors import SetupError

FEWEST_CELLS_FOR_A_GPU = 20_000


def select_device(wanted: str) -> torch.device:
    """Only `auto` falls back to the CPU: whoever names a GPU is told when it is not there."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(wanted.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise SetupError(
            f"IMPUTO_DEVICE is {wanted!r}, but torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            "Check the driver and the container's GPU access, or set IMPUTO_DEVICE=cpu."
        )
    return torch.device("cuda", index)


def device_for_work(wanted: str, cells: int) -> torch.device:
    """Under `auto`, a small table is trained on the CPU, where a step takes less time than launching it on a GPU."""
    return select_device("cpu" if wanted == "auto" and cells < FEWEST_CELLS_FOR_A_GPU else wanted)
