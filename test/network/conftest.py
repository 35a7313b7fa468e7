import pytest

from loop_closure_bovw import BovwError
from loop_closure_bovw.network.model import Network

MODEL = "facebook/dinov2-small"


@pytest.fixture(scope="session")
def model_folder():
    """The published model. Only a hub that cannot be reached is a reason to skip."""
    from loop_closure_bovw.network.weights import hub_files

    try:
        return hub_files(MODEL)[0].parent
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


@pytest.fixture
def network(model):
    return Network(model)
