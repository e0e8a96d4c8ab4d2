import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from fairdisco_hub import FairDiscoError, limits
from fairdisco_hub.images import depth
from fairdisco_hub.images.decoding import decode, is_plain, is_sound_png, list_image_files
from tests.support.data_fixtures import encoded

pytestmark = pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Image size")

SKIN = (200, 140, 100)
PLAIN = Image.new("RGB", (32, 16), SKIN)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8))


def colour(source):
    image = decode(source)
    assert image.mode == "RGB"
    return image.getpixel((5, 5))


def near(expected, within=2):
    return pytest.approx(expected, abs=within)


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def swapped_profile():
    """sRGB with the names of its red and blue primaries exchanged, so the right result is known by hand."""
    return srgb_profile().replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_formats_whatever_the_extension_says(tmp_path, kind):
    (tmp_path / "photo.jpg").write_bytes(encoded(PLAIN, kind))
    assert colour(tmp_path / "photo.jpg") == near(SKIN, 3)


# Where the stored top left corner belongs, by the EXIF standard's table.
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "corner"),
    list(enumerate([(0, 0), (0, -1), (-1, -1), (-1, 0), (0, 0), (0, -1), (-1, -1), (-1, 0)], 1)),
)
def test_exif_rotation(kind, orientation, corner):
    image = Image.new("RGB", (32, 16))
    image.paste("white", (0, 0, 8, 8))
    exif = Image.Exif()
    exif[274] = orientation
    upright = decode(encoded(image, kind, exif=exif))
    assert upright.size == ((32, 16) if orientation < 5 else (16, 32))
    assert np.asarray(upright)[corner].min() > 200
    assert decode(upright).tobytes() == upright.tobytes()


def test_a_rotated_heic_is_turned_once():
    exif = Image.Exif()
    exif[274] = 6
    assert decode(encoded(PLAIN, "HEIF", exif=exif.tobytes())).size == (16, 32)


@pytest.mark.parametrize(
    "exif", [b"Exif\0\0rubbish", b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0II*\0\x08\0\0\0\xff\xff"]
)
def test_damaged_exif(exif):
    assert colour(encoded(PLAIN, "JPEG", exif=exif)) == near(SKIN)


def test_modes():
    assert colour(encoded(Image.new("CMYK", (16, 16), (55, 115, 155, 0)), "JPEG")) == near(SKIN)
    assert colour(encoded(Image.new("L", (16, 16), 90))) == (90, 90, 90)
    assert colour(encoded(Image.new("1", (16, 16), 1))) == (255, 255, 255)
    assert colour(encoded(PLAIN.quantize())) == SKIN
    assert colour(encoded(PLAIN.convert("RGBA"))) == SKIN


def test_what_is_transparent_is_white():
    assert colour(encoded(Image.new("RGBA", (16, 16), (0, 0, 0, 0)))) == (255, 255, 255)
    assert colour(encoded(Image.new("LA", (16, 16), (0, 128)))) == near((127, 127, 127), 1)
    assert colour(encoded(PLAIN.quantize(), transparency=0)) == (255, 255, 255)


def png(width, height, depth, pixel_rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(pixel_rows)) + chunk(b"IEND", b"")


def test_sixteen_bits_are_scaled_not_clipped():
    grey = Image.fromarray(np.full((16, 16), 90 * 257, dtype=np.uint16))
    assert colour(encoded(grey)) == colour(encoded(grey, "TIFF")) == (90, 90, 90)
    row = b"\0" + struct.pack(">3H", *(257 * value for value in SKIN)) * 8
    assert colour(png(8, 8, 16, row * 8)) == SKIN
    assert colour(encoded(Image.new("F", (16, 16), 0.2), "TIFF")) == (51, 51, 51)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_an_embedded_profile_is_applied_once(tmp_path, kind):
    (tmp_path / "photo").write_bytes(encoded(PLAIN, kind, icc_profile=swapped_profile()))
    assert colour(tmp_path / "photo") == near(SKIN[::-1], 3)
    assert colour(decode(tmp_path / "photo")) == near(SKIN[::-1], 3)
    assert not is_plain(tmp_path / "photo")


@pytest.mark.parametrize("profile", [None, srgb_profile(), b"not a profile"], ids=["none", "srgb", "damaged"])
def test_srgb_pixels_are_exactly_pillows(tmp_path, profile):
    NOISE.save(tmp_path / "photo.jpg", icc_profile=profile)
    with Image.open(tmp_path / "photo.jpg") as stock:
        assert decode(tmp_path / "photo.jpg").tobytes() == stock.convert("RGB").tobytes()
    assert is_plain(tmp_path / "photo.jpg")


def test_the_callers_image_is_left_alone():
    image = PLAIN.copy()
    image.info["icc_profile"] = swapped_profile()
    assert colour(image) == near(SKIN[::-1])
    assert (image.getpixel((0, 0)), list(image.info)) == (SKIN, ["icc_profile"])


UNREADABLE = {
    "empty": (b"", "empty"),
    "web page": (b"\n<!DOCTYPE html><title>404</title>", "web page"),
    "text": (b"hello", "not a JPEG"),
    "half a jpeg": (encoded(NOISE, "JPEG")[:1500], "cut short"),
    "half a png": (encoded(NOISE)[:4000], "cut short"),
    "no page": (b"II*\0zzzz", "no page"),
    "postscript": (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
    "large": (png(11_000, 11_000, 8, b""), "over 120,000,000 pixels"),
    "huge": (png(60_000, 60_000, 8, b""), "over 120,000,000 pixels"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_an_unreadable_file_gives_its_cause(kind):
    contents, cause = UNREADABLE[kind]
    with pytest.raises(FairDiscoError, match=cause):
        decode(contents)


def test_listing_a_folder(tmp_path):
    for name in ("b.JPG", "deep/a.heic", "notes.txt", "._b.JPG", "__MACOSX/c.jpg", ".thumbnails/d.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert list_image_files(tmp_path) == [tmp_path / "b.JPG", tmp_path / "deep/a.heic"]
    with pytest.raises(FairDiscoError, match="No such file"):
        decode(tmp_path / "absent.jpg")


def test_a_folders_images_are_known_by_content_too_and_the_rest_is_named(tmp_path, caplog):
    kinds = {"a.avif": "AVIF", "b.jpe": "JPEG", "c": "JPEG", "d.2024": "PNG", "e": "TIFF", "f": "HEIF"}
    for name, kind in kinds.items():
        (tmp_path / name).write_bytes(encoded(PLAIN, kind))
    (tmp_path / "LICENSE").write_text("words")
    assert [path.name for path in list_image_files(tmp_path)] == list(kinds)
    assert "not an image" in caplog.text and "LICENSE" in caplog.text


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **{"photometric": "rgb" if samples.ndim == 3 else "minisblack"} | options)
    return file.getvalue()


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    ("kind", "white", "options"),
    [
        ("float32", 1, {}),
        ("float16", 1, {}),
        ("float64", 255, {}),
        ("float32", 4095, {"compression": "zlib", "predictor": True}),
        ("float32", 65535, {}),
        ("uint16", 255, {}),
        ("uint16", 4095, {}),
        ("uint16", 4095, {"bitspersample": 12}),
        ("uint16", 65535, {"compression": "lzw"}),
        ("uint16", 65535, {"byteorder": ">", "bigtiff": True}),
        ("int16", 32767, {}),
        ("int32", 255, {}),
        ("int32", 65535, {}),
        ("int32", 2**31 - 1, {}),
        ("uint32", 2**32 - 1, {}),
    ],
)
def test_a_deep_tiff_shows_the_same_picture(mode, kind, white, options):
    picture = NOISE.convert(mode)
    samples = (np.asarray(picture) / 255 * white).astype(kind)
    shown = np.asarray(decode(tiff(samples, **options)), dtype=int)
    assert np.abs(shown - np.asarray(picture.convert("RGB"))).max() <= 1


def test_a_deep_tiff_keeps_its_planes_turn_profile_and_transparency():
    samples = np.asarray(PLAIN).astype(np.uint16) * 257
    assert colour(tiff(samples.transpose(2, 0, 1), planarconfig="separate")) == SKIN
    assert decode(tiff(samples, extratags=[(274, "H", 1, 6)])).size == (16, 32)
    assert colour(tiff(samples, iccprofile=swapped_profile())) == near(SKIN[::-1], 3)
    assert colour(tiff(samples[..., 0], photometric="miniswhite")) == (55, 55, 55)
    half = np.full((16, 32), 32768, dtype=np.uint16)
    on_white = near((227, 197, 177))
    assert colour(tiff(np.dstack([samples, half]), extrasamples=["unassalpha"])) == on_white
    assert colour(tiff(np.dstack([samples // 2, half]), extrasamples=["assocalpha"])) == on_white


def test_a_guessed_range_is_said(caplog):
    depth._say.cache_clear()
    assert colour(tiff(np.full((8, 8), 2048, dtype=np.uint16))) == (128, 128, 128)
    assert "4,095 as white" in caplog.text
    signed = np.array([[-1, 0.2, 1, np.nan]], dtype=np.float32)
    assert np.asarray(decode(tiff(signed)))[0, :, 0].tolist() == [0, 153, 255, 128]
    assert "stretched" in caplog.text


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.write(encoded(PLAIN, "JPEG"))
        file.truncate(limits.IMAGE_BYTES + 1)
    with pytest.raises(FairDiscoError, match="over 512 MiB"):
        decode(tmp_path / "huge.jpg")


def test_a_png_with_one_changed_byte_is_not_sound(tmp_path):
    path, whole = tmp_path / "a.png", encoded(NOISE)
    assert not is_sound_png(path)
    path.write_bytes(whole)
    assert is_sound_png(path)
    path.write_bytes(whole[:500] + bytes([whole[500] ^ 1]) + whole[501:])
    assert not is_sound_png(path)
