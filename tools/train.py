"""Upstream's tools/train.py with the guard added. It takes the same arguments."""

import sys
from pathlib import Path

if __name__ == '__main__':
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from mmseg_guard.cli import main

    sys.argv.insert(1, 'train')
    main()
