"""The loss and the training loop that the networks share, and the device that they run on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from pcompanion.core.errors import UsageError
from pcompanion.model.weights import BOUNDARY, MARGIN


@contextmanager
def on_device(name: str, seed: int) -> Iterator[None]:
    """Every tensor made inside lies on that device."""
    try:
        torch.ones(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"Cannot train on the device {name!r} (--device): {str(error).splitlines()[0]}") from None
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # the batches are small: more threads gain little, and crawl on a busy machine
    with nullcontext() if name == "cpu" else torch.device(name):
        yield


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def hinge(a: Tensor, b: Tensor, label: Tensor | int) -> Tensor:
    """Equations 3, 6 and 8: pulls pairs labelled 1 within λ - ε, and pushes those labelled -1 beyond λ + ε."""
    return torch.relu(MARGIN - label * (BOUNDARY - (a - b).square().sum(dim=-1)))


def descend(
    network: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    learning_rate: float,
    name: str,
    groups: list[dict[str, Any]] | None = None,
    steepest: float | None = None,
) -> None:
    """`groups` gives parameters their own options of Adam, and `steepest` limits the gradient's length."""
    parameters = groups or network.parameters()
    optimiser = torch.optim.Adam(parameters, learning_rate, fused=True, decoupled_weight_decay=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.01, steps)
    network.train()
    torch.set_flush_denormal(True)  # Adam's means for rare words decay into that range, where arithmetic crawls
    try:
        for _ in trange(steps, desc=name, unit="step", leave=False, disable=None):
            optimiser.zero_grad()
            loss().backward()
            if steepest:
                nn.utils.clip_grad_norm_(network.parameters(), steepest)
            optimiser.step()
            schedule.step()
    finally:
        torch.set_flush_denormal(False)
    network.eval()
