import pytest
from hypothesis import settings

from loop_closure_bovw.process import prepare_process

prepare_process()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of `bovw demo`, and what it printed."""
    from support import bovw

    folder = tmp_path_factory.mktemp("demo") / "bovw_demo"
    return folder, bovw("demo", cwd=folder.parent).stdout
