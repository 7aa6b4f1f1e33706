"""Runs a script. If the guard halts it, shows that the device still works: after a CUDA error it would not."""

import runpy
import sys

import torch

from mmseg_guard import GuardError

if __name__ == '__main__':
    del sys.argv[0]
    try:
        runpy.run_path(sys.argv[0], run_name='__main__')
    except GuardError as error:
        print(f'{error}\nsum on the device: {int(torch.ones(3, device="cuda").sum())}')
