"""Set the project up in .venv, then open the demo or run the tests. Needs only Python.

python .ci/bootstrap.py demo [IMAGE]
python .ci/bootstrap.py test [PYTEST ARGUMENTS]
python .ci/bootstrap.py lowest [PYTEST ARGUMENTS]    the tests, on the oldest libraries allowed
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
LOWEST = ROOT / ".venv-lowest" / PROGRAMS.name
QT_LIBRARIES = """
    fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-bin
    libglx-mesa0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0
    libxcb-render-util0 libxcb-shape0 libxcb-xinerama0 libxkbcommon-x11-0
""".split()  # noqa: SIM905


def install_debian_packages(packages: list[str]) -> None:
    """Install those that are missing. Qt's wheels bring all they need on macOS and Windows."""
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n", *packages]
    found = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    missing = [package for package in packages if f"installed {package}" not in found]
    if missing:
        print("Installing with apt-get, for napari's window:", *missing, flush=True)
        root = [] if os.geteuid() == 0 else ["sudo"]
        apt = [*root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--no-install-recommends", *missing], check=True)


def install_project(extra: str) -> None:
    """Install into .venv, unless it already holds this extra of this pyproject.toml."""
    declared = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "napari.yaml").read_bytes()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if stamp.exists() and stamp.read_bytes() == declared:
        return
    print(f"Installing napari-patchwise[{extra}] into {ENVIRONMENT}", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, "--editable", f".[{extra}]"], cwd=ROOT, check=True)
    stamp.write_bytes(declared)


def install_lowest() -> None:
    """Install the oldest release of each direct dependency, which pip cannot choose."""
    venv.create(LOWEST.parent, clear=True, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([LOWEST / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
    uv = [LOWEST / "uv", "pip", "install", "--python", LOWEST.parent, "--resolution=lowest-direct"]
    subprocess.run([*uv, "--editable", ".[test]"], cwd=ROOT, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["demo", "test", "lowest"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="an image, or pytest's options")
    options = parser.parse_args()
    if options.task == "demo":
        install_debian_packages(QT_LIBRARIES)
        install_project("all")
        return subprocess.call([PROGRAMS / "napari-patchwise", "gui", *options.arguments])
    install_debian_packages([*QT_LIBRARIES, "xvfb"])
    if options.task == "lowest":
        install_lowest()
    else:
        install_project("test")
    programs = LOWEST if options.task == "lowest" else PROGRAMS
    pytest = [programs / "python", "-m", "pytest", "--numprocesses=2", "--dist=loadfile"]
    return subprocess.call([*pytest, *options.arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
