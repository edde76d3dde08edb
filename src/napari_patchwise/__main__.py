import sys

from napari_patchwise.cli import main

if __name__ == "__main__":
    sys.exit(main())
