import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's scan cache."""
    folder = tmp_path_factory.mktemp('cache')
    monkeypatch.setenv('MMSEG_GUARD_CACHE', str(folder))
    return folder
