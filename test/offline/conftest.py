import browsers
import pytest


@pytest.fixture(scope="module", params=browsers.PROGRAMS)
def browser(request, tmp_path_factory):
    if browsers.PROGRAMS[request.param] is None:
        pytest.skip(f"{request.param} is not installed")
    with getattr(browsers, request.param)(tmp_path_factory.mktemp("profile")) as opened:
        yield opened
