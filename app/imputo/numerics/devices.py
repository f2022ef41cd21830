"""Chooses where tensors live."""

import logging
from functools import cache

import torch

from imputo.errors import SetupError

FEWEST_CELLS_FOR_A_GPU = 20_000

log = logging.getLogger(__name__)


def _fault(gpu: torch.device) -> str | None:
    """torch also counts a card whose driver is too old, or for which it has no code. Only running a kernel tells."""
    if gpu.index >= (count := torch.cuda.device_count()):
        return f"sees {count} GPUs"
    try:
        ones = torch.ones(2, 2, device=gpu)
        (ones @ ones).sum().item()
    except Exception as error:  # torch's errors for a driver, a card and a missing library share no other class
        cause = str(error).strip().partition("\n")[0]
        return f"cannot run a kernel on {gpu} ({cause})"
    return None


@cache
def select_device(wanted: str) -> torch.device:
    """Only `auto` falls back to the CPU: whoever names a GPU is told when it does not work.

    This starts CUDA, so a process that forks must leave the call to its children.
    """
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    gpu = torch.device("cuda", int(wanted.partition(":")[2] or 0))
    if not (fault := _fault(gpu)):
        return gpu
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    reason = f"torch {torch.__version__}, built with {build}, {fault}"
    if wanted == "auto":
        log.warning("Imputo uses the CPU, since %s.", reason)
        return torch.device("cpu")
    raise SetupError(
        f"IMPUTO_DEVICE is {wanted!r}, but {reason}. Check that the card and the driver suit this torch and that the "
        "container has the GPU, or set IMPUTO_DEVICE=cpu."
    )


def device_for_training(wanted: str, cells: int, is_network: bool) -> torch.device:
    """`auto` takes a GPU only for a network on a large table. Other work is mostly compiled for the CPU."""
    gains = is_network and cells >= FEWEST_CELLS_FOR_A_GPU
    return select_device("cpu" if wanted == "auto" and not gains else wanted)


def device_for_filling(wanted: str) -> torch.device:
    """`auto` takes the CPU, since the GPU's path runs fewer of the compiled twins."""
    return select_device("cpu" if wanted == "auto" else wanted)
