import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from fairdisco_hub import FairDiscoError
from fairdisco_hub.images.decoding import decode, is_plain
from tests.images.test_decoding import NOISE, PLAIN, SKIN, colour, near, swapped_profile, tiff
from tests.support.data_fixtures import encoded

# Linear light to linear sRGB, as CSS Color 4 and ITU-R BT.2407 print them.
TO_SRGB = {
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    1: np.eye(3),
}


def in_srgb(primaries):
    light = np.array(TO_SRGB[primaries]) @ ((np.array(SKIN) / 255 + 0.055) / 1.055) ** 2.4
    return tuple(255 * (1.055 * light ** (1 / 2.4) - 0.055))


def with_chunk(png, kind, body):
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    return png[:33] + chunk + png[33:]


def png(samples):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(samples, dtype=np.uint16)))


def tagged(kind, primaries, transfer, image=PLAIN):
    if kind == "PNG":
        return with_chunk(encoded(image), b"cICP", bytes([primaries, transfer, 0, 1]))
    if kind == "AVIF":
        codes = struct.pack(">HH", primaries, transfer)
        return encoded(image, kind, quality=100).replace(b"nclx\0\x01\0\x0d", b"nclx" + codes)
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    return encoded(image, kind, quality=100, matrix_coefficients=6, full_range_flag=1, **codes)


@pytest.mark.parametrize("write", [png, tiff])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_sensors_depth_in_sixteen_bits_shows_the_same_picture(write, bits, mode):
    picture = NOISE.convert(mode)
    samples = (np.asarray(picture) / 255 * (2**bits - 1)).round().astype(np.uint16)
    for source in (write(samples), Image.open(io.BytesIO(write(samples)))):
        assert np.abs(np.asarray(decode(source), dtype=int) - np.asarray(picture.convert("RGB"))).max() <= 1


def test_a_stated_depth_keeps_a_dark_picture_dark():
    dark = np.full((8, 8, 3), (640, 480, 320), dtype=np.uint16)
    assert colour(with_chunk(png(dark), b"sBIT", bytes([12] * 3))) == (40, 30, 20)
    assert colour(with_chunk(png(dark * 16), b"sBIT", bytes([12] * 3))) == (40, 30, 20)
    assert colour(tiff(dark, extratags=[(281, "H", 3, [4095] * 3)])) == (40, 30, 20)
    assert colour(png(dark // 16 * 257)) == (40, 30, 20)


def test_a_deep_png_keeps_its_transparency_and_is_not_plain(tmp_path):
    samples = np.full((8, 8, 4), (*(16 * value for value in SKIN), 32768))
    assert colour(png(samples)) == near((227, 197, 177))
    (tmp_path / "a.png").write_bytes(png(samples[..., :3]))
    assert not is_plain(tmp_path / "a.png")


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize("primaries", TO_SRGB)
def test_named_primaries_are_converted_once(kind, primaries):
    image = decode(tagged(kind, primaries, 13))
    assert colour(image) == image.getpixel((5, 5)) == near(in_srgb(primaries))


# 18% grey is 118 in sRGB. ITU-R BT.2408 puts paper white at 58% of PQ and 75% of HLG, and 26 cd/m2 at 38% of
# both: 26 / 203 is 100 in sRGB.
@pytest.mark.parametrize(
    ("transfer", "level", "expected"),
    [(8, 46, 118), (16, 148, 255), (16, 97, 100), (18, 191, 255), (18, 97, 100)],
)
def test_named_curves(transfer, level, expected):
    assert colour(tagged("PNG", 9, transfer, Image.new("RGB", (8, 8), (level,) * 3))) == near((expected,) * 3)


def test_a_pngs_own_gamma_and_primaries(tmp_path):
    p3 = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    (tmp_path / "a.png").write_bytes(with_chunk(encoded(PLAIN), b"cHRM", p3))
    assert colour(tmp_path / "a.png") == near(in_srgb(12), 1)
    assert not is_plain(tmp_path / "a.png")
    grey = encoded(Image.new("L", (8, 8), 46))
    assert colour(with_chunk(grey, b"gAMA", struct.pack(">I", 100_000))) == (118,) * 3
    assert colour(with_chunk(grey, b"gAMA", struct.pack(">I", 45_455))) == (46,) * 3


def test_a_pngs_codes_outrank_its_profile():
    profiled = encoded(PLAIN, icc_profile=swapped_profile())
    assert colour(with_chunk(profiled, b"cICP", bytes([1, 13, 0, 1]))) == SKIN


def test_an_unknown_colour_space_is_refused():
    with pytest.raises(FairDiscoError, match="save it as sRGB"):
        decode(tagged("PNG", 10, 17))
