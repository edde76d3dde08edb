"""Open our TIFFs in ImageJ itself, and compare what it measures with what was written.

apt-get install imagej xvfb
xvfb-run -a python tests/benchmarks/imagej.py [/usr/share/java/ij.jar]
"""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from napari_patchwise import io
from napari_patchwise.core.units import converted

MACRO = """
open(getArgument());
getVoxelSize(width, height, depth, unit);
getDimensions(columns, rows, channels, slices, frames);
getStatistics(area, mean);
x = 0; y = 0;
toScaled(x, y);
values = newArray(channels, slices, frames, mean, width, depth, x, Stack.getFrameInterval());
for (i = 0; i < values.length; i++) print(d2s(values[i], -8));
print(unit);
"""


def main(jar: str = "/usr/share/java/ij.jar") -> int:
    pixels, failures = np.random.default_rng(0).normal(50, 60, (2, 3, 2, 16, 20)), 0
    with tempfile.TemporaryDirectory() as folder:
        macro = Path(folder, "measure.ijm")
        macro.write_text(MACRO)
        for dtype, unit in (("float32", "µm"), ("int16", "nm"), ("uint16", "Å"), ("uint8", "pm")):
            data, path = io.cast(pixels, dtype), Path(folder, f"{dtype}.tif")
            voxel = {"Z": 300, "Y": 100, "X": 100}
            io.write_image(path, io.Stack(data, "TZCYX", voxel, unit, 2.5, origin={"X": 700}))
            command = ["java", "-jar", jar, "-batch", macro, path]
            *numbers, shown = subprocess.check_output(command, text=True, timeout=60).split()
            lengths = [converted(length, unit, "µm") for length in (100, 300, 700)]
            expected = [2, 3, 2, data[0, 0, 0].mean(dtype=float), *lengths, 2.5]
            pairs = zip(map(float, numbers), expected, strict=True)
            agrees = shown == "microns" and all(math.isclose(*own, rel_tol=1e-4) for own in pairs)
            print(dtype, unit, "agrees" if agrees else f"DIFFERS: {numbers} {shown}, {expected}")
            failures += not agrees
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
