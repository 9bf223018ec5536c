"""Models in the style of libraries' tutorials, judged by plain onnxruntime on fresh rows."""

import pytest
from other_libraries import differences
from plain_files import FILE, assert_exports_rightly, refusal
from tutorial_models import MODELS

import onnx_parity

pytestmark = pytest.mark.e2e
GIVE_TEXT = ("feature_engine_winsorizer", "category_encoders_column_transformer")
OPEN_KEYS = "feature_hasher_word_counts"


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {OPEN_KEYS, *GIVE_TEXT}))
def test_it_ends_as_a_right_file(name):
    assert_exports_rightly(*MODELS[name]())


@pytest.mark.parametrize("name", GIVE_TEXT)
def test_text_beside_numbers_gives_an_output_for_each_column(name):
    model, rows, fresh = MODELS[name]()
    assert onnx_parity.export(model, rows, FILE).verdict == "pass"
    assert differences(FILE, fresh, model.transform(fresh)) == []


def test_words_as_keys_are_refused():
    assert "other rows will bring new ones" in refusal(*MODELS[OPEN_KEYS]()[:2])
