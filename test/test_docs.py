import re

import pytest
from support import ROOT, camera_poses, street

from loop_closure_bovw.config import PARAMETERS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(name):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    images, depths = zip(*map(street().render, camera_poses()), strict=True)
    names = {"images": images, "depths": depths, "image": images[0]}
    for code in examples("library.md") + examples("descriptor.md"):
        exec(code, names)
    assert "40 revisits 0" in capsys.readouterr().out
    assert (tmp_path / "site.map").is_file()
    assert names["patches"].shape[1:] == (32, 32, 3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_parameter_names_are_real(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower().replace(",", ""), re.M)
            assert anchor.replace("-", " ") in headings
    assert set(re.findall(r"`((?:min|max|use_c|sync|publish)\w*_\w+)`", text)) <= set(PARAMETERS)
