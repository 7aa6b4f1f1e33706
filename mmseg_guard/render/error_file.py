"""Leaving the diagnosis where a distributed launcher will print it last.

The launcher's summary tends to blame rank 0, which only lost its peer, and the real error is far up the log.
"""

from __future__ import annotations

import contextlib
import json
import os
import time

from mmseg_guard.common.files import write_atomically

# Set by tools/dist_train.sh, which prints this file after the launcher has ended.
DIAGNOSIS_FILE_VARIABLE = 'MMSEG_GUARD_DIAGNOSIS_FILE'


def write_error_file(diagnosis: str) -> None:
    """Nothing is written unless a launcher has named a file."""
    ours, torch_file = os.environ.get(DIAGNOSIS_FILE_VARIABLE), os.environ.get('TORCHELASTIC_ERROR_FILE')
    with contextlib.suppress(OSError):
        if ours:
            write_atomically(ours, diagnosis.strip('\n') + '\n')
        elif torch_file:
            # torchrun ends its summary with the earliest error file's call stack.
            extra = {'py_callstack': diagnosis, 'timestamp': str(int(time.time()) - 1)}
            write_atomically(torch_file, json.dumps({'message': {'message': diagnosis, 'extraInfo': extra}}))
