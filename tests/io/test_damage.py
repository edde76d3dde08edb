"""Damaged files are refused by name, and never read as something else."""

import json
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile

from napari_patchwise import io

DATA = np.random.default_rng(0).integers(0, 4000, (6, 40, 50)).astype("uint16")
FLAVOURS = [
    {},
    {"metadata": None},
    {"imagej": True},
    {"imagej": True, "compression": "zlib"},
    {"ome": True},
    {"ome": True, "compression": "zlib", "tile": (16, 16)},
    {"metadata": None, "compression": "lzw", "bigtiff": True},
]


@pytest.mark.parametrize("options", FLAVOURS, ids=str)
def test_truncated_tiff_is_refused_on_opening(tmp_path, options):
    path = tmp_path / "cut.tif"
    tifffile.imwrite(path, DATA, **options)
    content = path.read_bytes()
    for size in [0, 5, *range(20, len(content) - 200, len(content) // 37)]:
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"cut\.tif is truncated or corrupt"):
            io.open_image(path)


def test_ome_tiff_without_its_trailing_header_is_refused(tmp_path):
    path = tmp_path / "cut.ome.tif"
    tifffile.imwrite(path, DATA, ome=True)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated or corrupt"):
        io.open_image(path)


def test_corrupt_compressed_strip_is_named(tmp_path):
    path = tmp_path / "bad.tif"
    tifffile.imwrite(path, DATA, compression="zlib")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[3].dataoffsets[0] + 50)
        file.write(bytes(99))
    with pytest.raises(ValueError, match=r"bad\.tif is truncated or corrupt"):
        np.asarray(io.open_image(path).data)


@pytest.mark.parametrize("options", FLAVOURS, ids=str)
def test_absurd_plane_size_is_refused(tmp_path, options):
    path = tmp_path / "huge.tif"
    tifffile.imwrite(path, DATA[0], **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(2_000_000, dtype="I")
    with pytest.raises(ValueError, match=r"huge\.tif is truncated or corrupt"):
        io.open_image(path)


@pytest.mark.parametrize("claim", ["7", "2000000000"])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("flavour", ["imagej", "ome", "shaped"])
def test_header_that_claims_more_planes_is_refused(tmp_path, flavour, compression, claim):
    path = tmp_path / "huge.tif"
    tifffile.imwrite(
        path, DATA, compression=compression, metadata={"axes": "ZYX"}, **{flavour: True}
    )
    header = tifffile.tiffcomment(path)
    for before in ("=", 'SizeZ="', "["):
        header = header.replace(f"{before}6", f"{before}{claim}")
    tifffile.tiffcomment(path, header)
    with pytest.raises(ValueError, match=r"huge\.tif is truncated or corrupt"):
        io.open_image(path)


def test_damaged_png_is_refused(tmp_path):
    content = imagecodecs.png_encode(DATA[0])
    absurd = content[:16] + struct.pack(">II", 900_000, 900_000) + content[24:]
    for damaged in (content[:2000], content[:20], absurd, b"text"):
        (tmp_path / "bad.png").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"bad\.png is truncated or corrupt"):
            io.open_image(tmp_path / "bad.png")


@pytest.mark.parametrize("suffix", [".nd2", ".czi", ".npy", ".tif"])
def test_other_content_under_a_known_suffix_is_refused(tmp_path, suffix):
    (tmp_path / f"bad{suffix}").write_bytes(b"<html>Not found</html>" * 50)
    with pytest.raises(ValueError, match=rf"bad\{suffix} is truncated or corrupt"):
        io.open_image(tmp_path / f"bad{suffix}")


@pytest.mark.parametrize(("version", "chunk"), [("0.5", "0/c/0/0/0"), ("0.4", "0/0/0/0")])
@pytest.mark.parametrize("kept", [0, 10, 5000, -1])
def test_truncated_zarr_chunk_is_refused(tmp_path, version, chunk, kept):
    path = tmp_path / "cut.zarr"
    io.write_image(path, io.Stack(DATA, "ZYX"), zarr_version=version)
    (path / chunk).write_bytes((path / chunk).read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.zarr is truncated or corrupt"):
        np.asarray(io.open_image(path).data)


@pytest.mark.parametrize("field", ["shape", "chunks"])
def test_absurd_zarr_is_refused(tmp_path, field):
    path = tmp_path / "huge.zarr"
    io.write_image(path, io.Stack(DATA, "ZYX"), zarr_version="0.4")
    header = json.loads((path / "0/.zarray").read_text())
    (path / "0/.zarray").write_text(json.dumps(header | {field: [10**6] * 3}))
    with pytest.raises(ValueError, match=r"huge\.zarr .* claims"):
        io.open_image(path)


def test_unknown_and_absent_files_are_named(tmp_path):
    (tmp_path / "a.xyz").write_text("")
    (tmp_path / "empty.zarr").mkdir()
    with pytest.raises(ValueError, match="not of a known kind"):
        io.open_image(tmp_path / "a.xyz")
    with pytest.raises(ValueError, match="not a Zarr store"):
        io.open_image(tmp_path / "empty.zarr")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        io.open_image(tmp_path / "b.tif")
