"""`evaluate`: a shop's files go into a temporary state, and come out as a table, JSON or a page."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2
import msgspec

from pcompanion.core.durable import replacing
from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.settings import Settings
from pcompanion.display import aligned
from pcompanion.ingest import Files, load
from pcompanion.model.figures import Figures
from pcompanion.streams.folder_intake import FolderIntake
from pcompanion.streams.intake import FileIntake
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.state.store import Store, writing
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.training.evaluation import PRODUCT, WARM_SALES, Evaluation, evaluate

log = logging.getLogger(__name__)

LENGTH, FEW_BASKETS = 10, 1000
HEADINGS = ("Hit@1", "Hit@3", "Hit@10", "type Hit@3", "recall", "score", "coverage", "diversity")
SEGMENTS = {
    "all": "All products",
    "warm": f"Warm products, with {WARM_SALES} or more earlier sales",
    "rare": f"Rare products, with 1 to {WARM_SALES - 1}",
    "new": "New products, with none",
}


def run(settings: Settings, inputs: Files, seed: int, as_json: bool, page: Path | None) -> None:
    if not inputs.events:
        raise UsageError("Give --events FILE, and --catalog FILE unless the events name their products.")
    # The page is opened first, so that a wrong place is refused before minutes of training.
    with replacing(page) if page else nullcontext() as file:
        result = _evaluated(settings, inputs, seed)
        if file:
            file.write(_page(result).encode())
    if result.test_baskets < FEW_BASKETS:
        log.info("With only %d baskets in the test, small differences are chance.", result.test_baskets)
    if page:
        log.info("Wrote the report %s.", page)
    print(msgspec.json.encode(result).decode() if as_json else _tables(result))


def _evaluated(settings: Settings, inputs: Files, seed: int) -> Evaluation:
    with (
        TemporaryDirectory(prefix="pcompanion-") as folder,
        writing(
            settings.model_copy(update={"state": Path(folder), "list_length": LENGTH, "hash_key_file": None})
        ) as store,
    ):
        loaded = load(partial(_intake, store), inputs)
        for line in loaded.report:
            log.info("%s", line)
        if loaded.failures:
            raise PCompanionError("\n".join(loaded.failures))
        if not (catalog := StoredCatalog(store)).exists.values.any():
            raise UsageError("There are no products. Give --catalog FILE too.")
        log.info("Training and measuring, which takes from seconds to minutes.")
        return evaluate(catalog, seed)


@contextmanager
def _intake(store: Store) -> Iterator[FileIntake]:
    """Unlike that of `ingest`, it makes no lists."""
    yield (intake := FolderIntake(Ledger(store)))
    intake.tell_of_window()


def _cells(one: Figures) -> tuple[str, ...]:
    shares = (one.hit_at[0], one.hit_at[2], one.hit_at[-1], one.type_hit_at_3, one.recall, one.score)
    return *(f"{share:.4f}" for share in shares), f"{one.coverage:.1%}", f"{one.diversity:.1f}"


def _changes(result: Evaluation) -> dict[str, dict[str, float]]:
    """By part and segment, the share by which the score changes without it."""
    whole = result.recommenders[PRODUCT]
    return {
        part: {name: one.score / whole[name].score - 1 if whole[name].score else 0 for name, one in segments.items()}
        for part, segments in result.without.items()
    }


def _tables(result: Evaluation) -> str:
    blocks = [
        f"{result.products:,} products. Trained on {result.train_baskets:,} baskets, and tested on the "
        f"{result.test_baskets:,} from {result.test_starts:%Y-%m-%d} on."
    ]
    for name, segment in result.segments.items():
        rows = [(recommender, *_cells(segments[name])) for recommender, segments in result.recommenders.items()]
        heading = f"{SEGMENTS[name]}: {segment.queries:,} queries, {segment.pairs:,} pairs"
        blocks.append("\n".join([heading, *aligned([("", *HEADINGS), *rows])]))
    rows = [(part, *(f"{share:+.1%}" for share in shares.values())) for part, shares in _changes(result).items()]
    blocks.append("\n".join(["The score without a part", *aligned([("", *result.segments), *rows])]))
    return "\n\n".join(blocks)


def _page(result: Evaluation) -> str:
    source = files("pcompanion").joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(
        result=result, product=PRODUCT, headings=HEADINGS, titles=SEGMENTS, cells=_cells, changes=_changes(result)
    )
