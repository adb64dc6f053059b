import numpy as np
import pytest

from pcompanion.model import features as f
from pcompanion.model.descent import on_device
from pcompanion.model.features import Part
from pcompanion.model.fusion_network import Examples, fit_fusion

SIZE = 40_000


def true_rates(features):
    """No weighted sum of features gives it: words count only where there are no purchases."""
    return 0.02 * np.exp(1.5 * np.maximum(features[:, f.OWN_COUNT], features[:, f.WORDS]))


def fitted(without=Part(0)):  # noqa: B008
    random, features = np.random.default_rng(0), np.zeros((SIZE, f.FEATURES), np.float32)
    features[:, [f.OWN_COUNT, f.WORDS, f.DUAL]] = random.uniform(0, 2, (SIZE, 3))
    parts, chances = np.full(SIZE, Part.COUNTS | Part.TITLES, np.int16), random.integers(1, 50, SIZE)
    with on_device("cpu", 0):
        examples = Examples(features, parts, chances, random.poisson(chances * true_rates(features)).astype(float))
        return features, fit_fusion(examples, random, without)


@pytest.fixture(scope="module")
def fit():
    return fitted()


def test_it_learns_a_known_rate(fit):
    features, fusion = fit
    assert np.abs(np.log(fusion.scores(features) / true_rates(features))).mean() < 0.05


def test_a_score_does_not_depend_on_its_batch(fit):
    features, fusion = fit
    assert [fusion.scores(features[[row]])[0] for row in range(50)] == fusion.scores(features)[:50].tolist()


def test_evidence_of_a_kind_or_a_size_that_training_never_saw_changes_nothing(fit):
    features, fusion = fit
    usual, unusual = features[:50].copy(), features[:50].copy()
    usual[:, f.OWN_COUNT], unusual[:, [f.OWN_COUNT, f.VIEW_COUNT]] = 2, 30
    assert fusion.scores(unusual) == pytest.approx(fusion.scores(usual), rel=1e-3)


def test_a_part_that_is_left_out_has_no_say():
    features, fusion = fitted(without=Part.TITLES)
    changed = features.copy()
    changed[:, f.WORDS] = 0
    assert np.array_equal(fusion.scores(changed), fusion.scores(features))
