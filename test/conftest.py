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


@pytest.fixture(scope="session")
def model_folder():
    """The published model. Only a hub that cannot be reached is a reason to skip."""
    from loop_closure_bovw import BovwError
    from loop_closure_bovw.network.weights import hub_files

    try:
        return hub_files("facebook/dinov2-small")[0].parent
    except BovwError as error:
        if "could not be downloaded" in str(error):
            pytest.skip(str(error))
        raise


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def model(model_folder, shared_cache, own_cache, monkeypatch):
    """A value for `deep_model` that is converted only once for all tests."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    return str(model_folder)
