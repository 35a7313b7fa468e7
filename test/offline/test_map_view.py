"""The page of a map in real browsers, held against `map info` and `map export`."""

import shlex

import pytest
from browsers import MARKUP, PHONE, listed
from drives import LAP, TRUTH, driven, view
from support import (
    ROOT,
    SMALL,
    bovw,
    rows,
)

from loop_closure_bovw import BovwError, Config, LoopDetector, Sensors
from loop_closure_bovw.offline.map_graph import export, info
from loop_closure_bovw.offline.report.map_view import write_map_view


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two robots that are joined, one in another street, and a last session without poses."""
    folder = tmp_path_factory.mktemp("site")
    path, settings = folder / "a <b> site.map", {"store_pictures": True}
    settings["map_file"] = str(path)
    driven(range(20), TRUTH[:20], robot=MARKUP, **settings)
    driven(range(LAP + 10, LAP + 28), TRUTH[10:28], start=100, robot="beta", **settings)
    driven(range(6), TRUTH[:6], seed=1, start=200, **settings)
    with LoopDetector(Config(map_file=str(path))) as detector:
        detector.process(view(30)[0], 0, Sensors(SMALL), camera=MARKUP, frame_id=MARKUP)
    bovw("map", "view", path, "--out", folder / "site.html")
    export(path, folder / "export")
    return path, folder / "site.html", rows(folder / "export/loops.csv")


def test_a_maps_page_agrees_with_info_and_export(browser, site):
    (path, html, loops), page = site, browser.open(site[1])
    facts = info(path)
    assert page.text("h1") == f"{facts['keyframes']} keyframes and {len(loops)} loops in 4 sessions"
    sessions = page.table("#sessions")
    assert [row[1:3] for row in sessions] == [
        [s["robot"], str(s["keyframes"])] for s in facts["sessions"]
    ]
    assert [row[5] for row in sessions] == ["all", "all", "not joined", "no poses"]
    assert listed(page, "#loops", "All") == [
        [
            *(row["id"], row["state"].replace("_", " ")),
            *(
                f"{row[f'{end}_frame']} of session {row[f'{end}_session']}"
                for end in ("query", "match")
            ),
            *(row["confidence"], row["inliers"], row["pose_kind"]),
        ]
        for row in loops
    ]
    assert len(listed(page, "#keyframes", "All")) == facts["keyframes"]
    page.click("#keyframes button", "session 3")
    page.click("#keyframes a")
    assert page.facts()["Frame id"] == page.facts()["Camera"] == sessions[0][1] == MARKUP
    assert page.each("#planted", "1") == []
    page.press("ArrowLeft")
    assert page.each("#views [aria-pressed=true]", "e.textContent") == ["Not joined: session 2"]
    assert page.in_view("#pair") and page.each("#paths .mark", "1") == [1]

    page.open(html, f"#loop={loops[-1]['id']}", PHONE)
    assert page.facts()["Query"].endswith("by the robot beta")
    edit = [
        "bovw",
        "map",
        "edit",
        str(path),
        "--out",
        "edited.map",
        "--reject-loop",
        loops[-1]["id"],
    ]
    assert shlex.split(page.text("#command")) == edit
    assert page.run("document.documentElement.scrollWidth <= innerWidth")


def test_an_empty_map_and_one_of_format_1_have_a_page(browser, tmp_path):
    LoopDetector(Config(map_file=str(tmp_path / "empty.map"))).close()
    for path in (tmp_path / "empty.map", ROOT / "test/maps/format_1/street.map"):
        write_map_view(path, html := tmp_path / f"{path.stem}.html")
        page = browser.open(html)
        page.press("ArrowRight")
        assert page.text("h1").startswith(f"{info(path)['keyframes']} keyframes and 0 loops")


def test_a_maps_page_replaces_only_an_earlier_one(site):
    path, html, _ = site
    before = path.read_bytes(), html.read_bytes()
    with pytest.raises(BovwError, match="was not written by bovw map view"):
        write_map_view(path, path)
    write_map_view(path, html)
    assert (path.read_bytes(), html.read_bytes()) == before
