"""python without_us.py SCRIPT ARGUMENTS: runs a script as where mmseg_guard is not installed."""

import runpy
import sys

assert 'mmseg_guard' not in sys.modules
sys.modules['mmseg_guard'] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name='__main__')
