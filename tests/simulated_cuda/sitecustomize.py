"""With this folder on PYTHONPATH, every Python that imports torch gets the simulated GPU."""

import importlib.abc
import importlib.util
import sys


class _SimulateAfterTorch(importlib.abc.MetaPathFinder):
    """Waits for the import of torch, so that a program that needs no torch does not pay for it."""

    _searching = False

    def find_spec(self, name, path, target=None):
        if name != 'torch' or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec('torch')
        finally:
            self._searching = False
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_simulate(module):
            load(module)
            importlib.import_module('simcuda').install()

        spec.loader.exec_module = load_and_simulate
        return spec


sys.meta_path.insert(0, _SimulateAfterTorch())
