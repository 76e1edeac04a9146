import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import photo

from bench.core.seals import may_replace, sealed


def encoded(suffix):
    content = io.BytesIO()
    Image.fromarray(photo(0)).save(content, Image.registered_extensions()[suffix])
    return content.getvalue()


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_sealed_picture_is_the_same_picture(tmp_path, suffix):
    (file := tmp_path / f"a{suffix}").write_bytes(encoded(suffix))
    plain = np.asarray(Image.open(file))
    assert not may_replace(file)
    file.write_bytes(sealed(encoded(suffix), file))
    Image.open(file).verify()
    np.testing.assert_array_equal(Image.open(file), plain)
    assert may_replace(file)


@given(st.sampled_from([".png", ".jpg"]), st.integers(-500, 500))
def test_any_changed_byte_breaks_the_seal(tmp_path, suffix, position):
    content = bytearray(sealed(encoded(suffix), file := tmp_path / f"a{suffix}"))
    content[position] ^= 1
    file.write_bytes(content)
    assert not may_replace(file)
