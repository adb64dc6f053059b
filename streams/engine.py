"""What a running `serve` offers to whatever stands in front of it, the same in both modes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pcompanion.streams.intake import Intake
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.status import Lag


@dataclass(frozen=True)
class Engine:
    """Any thread may use it. To read the pipeline's catalog, counts or lists, take one of its `turns`."""

    pipeline: Pipeline
    intake: Intake
    lags: Callable[[], list[Lag]]
    catch_up: Callable[[], None]  # waits until the stored lists reflect all that has been taken
    train: Callable[[int], str]  # takes a seed, and says what came of it


# It is entered once the engine can answer, and left before it stops. A worker that starts over enters it again.
Front = Callable[[Engine], AbstractContextManager[None]]
