"""A damaged model gives an error that names it, and a rollback or a training recovers."""

import json
import shutil
from random import Random

import numpy as np
import pytest
import safetensors.numpy
from busy_shop import command
from programs import json_lines
from shops import TENNIS, TENNIS_SALES
from synthetic_models import make_model

from pcompanion import Shop
from pcompanion.core.errors import DamagedModelError
from pcompanion.core.migrations import StoredFormat
from pcompanion.core.settings import Settings
from pcompanion.model import weights
from pcompanion.model.tensor_checks import SCHEMA
from pcompanion.model.weights import Model
from pcompanion.streams.kafka.commands import replica
from pcompanion.streams.kafka.topics import followers
from pcompanion.streams.kafka.topics.model_log import kept_models, publish_model
from pcompanion.streams.state.store import Table, writing
from pcompanion.streams.state.stored_models import store_model, stored_model

FIRST = make_model(800, "first")
SECOND = make_model(1600, "second", "first")
SECOND_DATA = SECOND.to_bytes()


def load_released_tensors():
    """Release 0.1.0 wrote no checksum, so only the other checks apply."""
    return {name: tensor for name, tensor in safetensors.numpy.load(SECOND_DATA).items() if name != "checksum"}


def assert_refused(tensors, cause):
    with pytest.raises(DamagedModelError, match=f"The model second is damaged: .*{cause}"):
        Model.from_bytes(safetensors.numpy.save(tensors), "second")


def test_a_flipped_byte_or_a_truncation_gives_the_same_model_or_an_error_that_names_it():
    random = Random(0)
    header_size = 8 + int.from_bytes(SECOND_DATA[:8], "little")
    for _ in range(300):
        offset = random.randrange(random.choice([header_size, len(SECOND_DATA)]))
        flipped = bytearray(SECOND_DATA)
        flipped[offset] ^= 1 << random.randrange(8)
        for data in (SECOND_DATA[:offset], bytes(flipped)):
            try:
                assert Model.from_bytes(data, "second").to_bytes() == SECOND_DATA
            except DamagedModelError as error:
                assert "The model second is damaged" in str(error)


def test_every_tensor_is_checked_for_presence_shape_and_type():
    tensors = load_released_tensors()
    assert SCHEMA.keys() == SECOND.arrays().keys()
    assert Model.from_bytes(safetensors.numpy.save(tensors)).to_bytes() == SECOND_DATA
    for name in tensors:
        assert_refused({other: tensor for other, tensor in tensors.items() if other != name}, f"'{name}' is missing")
    for name, tensor in SECOND.arrays().items():
        assert_refused(tensors | {name: tensor[None]}, f"'{name}' has shape")
        assert_refused(tensors | {name: np.zeros_like(tensor, np.int8)}, f"'{name}' has type")
        for axis in range(name == "companion.backward", tensor.ndim):  # that one may have any number of rows
            padding = [(0, int(other == axis)) for other in range(tensor.ndim)]
            assert_refused(tensors | {name: np.pad(tensor, padding)}, "has shape")
    assert_refused(tensors | {"fusion.level": np.array([np.nan], np.float32)}, "not finite")
    assert_refused(tensors | {"card": tensors["card"][:-1]}, "card is invalid")
    assert_refused(tensors | {"format": np.array([], np.int64)}, "'format'")


def test_the_migration_steps_run_before_the_checks(monkeypatch):
    def restore_level(tensors):
        return tensors | {"fusion.level": tensors["level"]}

    tensors = load_released_tensors() | {"format": np.array([1])}
    tensors["level"] = tensors.pop("fusion.level")
    monkeypatch.setattr(weights, "MODEL_FORMAT", StoredFormat("model", 2, {1: restore_level}))
    assert Model.from_bytes(safetensors.numpy.save(tensors)).to_bytes() == SECOND_DATA


@pytest.fixture(scope="module")
def intact_state(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    catalog_path = json_lines(directory / "catalog.jsonl", TENNIS)
    events_path = json_lines(directory / "events.jsonl", TENNIS_SALES[-24:])  # too few to train on, which is slow
    command("ingest", "--catalog", catalog_path, "--events", events_path, "--state", directory / "state")
    with writing(Settings(state=directory / "state")) as store:
        store_model(store, FIRST)
        store_model(store, SECOND)
    return directory / "state"


def copy_with_row(source, tmp_path, table, key, value):
    state_directory = shutil.copytree(source, tmp_path / "state")
    with writing(Settings(state=state_directory)) as store, store.batch() as batch:
        batch.put(table, key, value)
    return state_directory


def get_serving_model_name(state_directory):
    return json.loads(command("recommend", "kettle", "--json", "--state", state_directory))["model"]


@pytest.mark.parametrize(
    ("recovery", "expected_name"),
    [
        (["models", "--rollback"], "first"),
        (["models", "--rollback", "untrained"], "untrained"),
        (["train"], "untrained"),
    ],
)
def test_a_truncated_model_is_refused_until_a_rollback_or_a_training(
    intact_state, tmp_path, caplog, recovery, expected_name
):
    state_directory = copy_with_row(intact_state, tmp_path, Table.MODEL, b"second", SECOND_DATA[:-100])
    ingest = "ingest", "--events", intact_state.with_name("events.jsonl"), "--state", state_directory
    assert "The model second is damaged" in command(*ingest, status=1)
    with pytest.raises(DamagedModelError, match=r"second.*models --rollback"):
        Shop(state_directory)
    command("backup", tmp_path / "backup", "--state", state_directory)
    assert "The model second is damaged" in caplog.text
    command(*recovery, "--state", state_directory)
    command(*ingest)
    assert get_serving_model_name(state_directory) == expected_name


def test_a_rollback_to_a_damaged_model_leaves_a_running_shop_as_it_is(intact_state, tmp_path):
    state_directory = copy_with_row(intact_state, tmp_path, Table.MODEL, b"first", b"")
    with Shop(state_directory) as shop:
        assert "The model first is damaged" in command("models", "--rollback", "--state", state_directory, status=1)
        assert shop.complements("kettle").model == "second"


def test_a_damaged_list_of_cards_is_rebuilt_by_a_rollback(intact_state, tmp_path):
    state_directory = copy_with_row(intact_state, tmp_path, Table.FACTS, b"models", b'[{"name": "fir')
    assert "--rollback untrained" in command("models", "--state", state_directory, status=1)
    command("models", "--rollback", "untrained", "--state", state_directory)
    command("models", "--rollback", "second", "--state", state_directory)
    assert get_serving_model_name(state_directory) == "second"


SIZE = len(SECOND_DATA)
PIECES_BY_DAMAGE = {
    "truncated": [(0, SIZE - 100, SECOND_DATA[:-100])],
    "last piece missing": [(0, SIZE, SECOND_DATA[:1000])],
    "first piece missing": [(1000, SIZE, SECOND_DATA[1000:])],
    "middle piece missing": [(0, SIZE, SECOND_DATA[:1000]), (2000, SIZE, SECOND_DATA[2000:])],
    "invalid key": [("x", SIZE, SECOND_DATA)],
}


def test_a_damaged_model_on_the_topic_is_named_and_can_be_rolled_back(users):
    cluster = users.cluster()
    publish_model(cluster, FIRST, only_after_parent=True)
    for damage, pieces in PIECES_BY_DAMAGE.items():
        offsets = f"first@{kept_models(cluster)['first']} second@{cluster.clients.ends(cluster.models)[0]}"
        for start, size, data in pieces:
            users.send("internal.models", [data], key=f"second {start} {size} {offsets}")
        name = "at-offset-[0-9]+" if damage == "invalid key" else "second"
        with writing(Settings(state=users.folder / damage), cluster.id) as store:
            followers.Models(cluster, store).copy()
            with pytest.raises(DamagedModelError, match=f"The model {name} is damaged"):
                stored_model(store)
            assert replica.roll_back(cluster, "first" if damage == "invalid key" else None) == "first"
            followers.Models(cluster, store).copy()
            assert stored_model(store).to_bytes() == FIRST.to_bytes()
