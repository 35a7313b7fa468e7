"""The report in real browsers, held against the CSV files."""

import json
import re
import shlex
import shutil
from collections import Counter

import numpy as np
import pytest
from browsers import MARKUP, PHONE, listed
from drives import TRUTH
from support import (
    SECOND,
    bovw,
    evaluated,
    lap_images,
    picture,
    replayed,
    rows,
    write_images,
)

from loop_closure_bovw.offline.pose_graph import write_trajectory
from loop_closure_bovw.offline.report import add_optimized
from loop_closure_bovw.offline.report import page as report_page
from loop_closure_bovw.offline.report.page import read_slot
from loop_closure_bovw.recognition.confidence import load_weights

# Opens each frame by its address, and gives what the page then says of it.
EVERY_FRAME = """%s.map((address) => {
  history.replaceState(null, "", address);
  dispatchEvent(new Event("hashchange"));
  const text = (id) => document.getElementById(id).textContent;
  const names = [...document.querySelectorAll("dt")];
  const facts = names.map((e) => [e.textContent, e.nextSibling.textContent]);
  return { title: text("detail-title"), verdict: text("verdict"), ...Object.fromEntries(facts) };
})"""


@pytest.fixture(scope="module")
def scored(demo, tmp_path_factory):
    """The demo against a truth that makes some loops false, leaves some out, and misses frames."""
    run = shutil.copytree(demo[0], tmp_path_factory.mktemp("scored") / "run")
    ranges = (f"{n},0,{25 if n < 135 else 1},1\n" for n in range(60, 140))
    (run / "truth.csv").write_text("# min_gap: 95\n" + "".join(ranges))
    printed = bovw("evaluate", run, "--truth", run / "truth.csv", "--json").stdout
    add_optimized(run / "report.html", run / "optimized.txt")
    return run, json.loads(printed)


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """Two recordings with a bad image, thinned, under a threshold that refuses every loop."""
    folder = tmp_path_factory.mktemp("strict")
    first = write_images(folder / MARKUP, lap_images()[:14])
    second = write_images(folder / "second", lap_images()[:12])
    (second / "004.png").write_text("not an image")
    replayed(folder / "run", first, second, min_confidence=0.999999, max_rate_hz=0.5)
    (folder / "truth.csv").write_text("".join(f"{n + 14},0,13,1\n" for n in range(12)))
    evaluated(folder / "run", folder / "truth.csv")
    return folder / "run", first


def test_every_frame_opens_with_what_the_tables_say(browser, scored):
    run, _ = scored
    frames, loops = rows(run / "frames.csv"), {r["query_frame"]: r for r in rows(run / "loops.csv")}
    addresses = [f"#frame={row['frame']}" for row in frames]
    shown = browser.open(run / "report.html").run(EVERY_FRAME % json.dumps(addresses))
    for row, said in zip(frames, shown, strict=True):
        assert (said["title"].split(":")[0], said["Stamp"]) == (
            f"Frame {row['frame']}",
            row["stamp"],
        )
        assert said.get("Confidence", "").split(" ")[0] == row["confidence"]
        if loop := loops.get(row["frame"]):
            assert said["title"].endswith(f" to frame {loop['match_frame']}")
            assert said["Earlier stamp"] == loop["match_stamp"]
            assert f" {loop['inliers']} inliers" in said["Matches"]
            assert (said["Published"] == "yes") == (loop["published"] == "true")
            assert said.get("Not metric", "") == loop["pose_reason"]
            assert (said["Pose"].split(":")[0], said["Recogniser"]) == (
                loop["pose_kind"],
                "corners",
            )
            if loop["pose_kind"] == "metric":
                numbers = ", ".join(re.findall(r"\((.*?)\)", said["Pose"])).split(", ")
                wanted = [float(loop[n]) for n in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")]
                assert list(map(float, numbers)) == pytest.approx(wanted, abs=1e-4)
        else:
            assert said["Refused at"].startswith(row["stage"])
            best = row["best_frame"] and f"frame {row['best_frame']}"
            assert said["Best candidate"] == (best or "none")
            if row["value"]:  # then the sentence has it, and the value needed
                reached, _needed = re.findall(r"\d[\d.e-]*(?<!\.)", said["verdict"])[:2]
                assert reached == row["value"]


def test_the_counts_agree_with_the_tables_and_the_score(browser, scored):
    (run, figures), page = scored, browser.open(scored[0] / "report.html")
    frames, loops, tiles = rows(run / "frames.csv"), rows(run / "loops.csv"), page.tiles()
    missed = figures["required_queries"] - figures["correct_loops"]
    assert min(figures[f"{kind}_loops"] for kind in ("correct", "false", "left_out")) > 0
    assert page.text("h1") == f"{len(loops)} loops in {len(frames)} frames"
    assert int(tiles["published"]) == sum(row["published"] == "true" for row in loops)
    assert int(tiles["with a metric pose"]) == sum(row["pose_kind"] == "metric" for row in loops)
    assert [tiles[name] for name in ("precision", "recall", "missed revisits")] == [
        *(f"{figures[name]:.1%}" for name in ("precision", "recall")),
        str(missed),
    ]
    assert page.in_view("#scores")

    funnel, causes = page.table("#funnel"), Counter((r["stage"], r["parameter"]) for r in frames)
    assert sorted(int(row[2]) for row in funnel) == sorted(causes.values())
    by_limit = {row[1]: int(row[2]) for row in funnel}
    assert by_limit["min_loop_age_seconds = 3"] == causes["recent", "min_loop_age_seconds"]
    assert sum(int(row[4]) for row in funnel) == missed == len(listed(page, "#list", "Missed"))

    table = listed(page, "#list", "Loops")
    names = "query_frame", "match_frame", "confidence", "inliers", "pose_kind", "recogniser"
    assert [row[:4] + row[5:] for row in table] == [[row[n] for n in names] for row in loops]
    assert Counter(row[4] for row in table) == {
        "loop": figures["correct_loops"],
        "false loop": figures["false_loops"],
        "loop left out of the score": figures["left_out_loops"],
    }
    for frame, verdict in ((30, "A new place"), (70, "A missed revisit")):
        assert verdict in page.run(EVERY_FRAME % json.dumps([f"#frame={frame}"]))[0]["verdict"]


def test_the_evidence_has_the_weights_names_and_multiplies_to_the_confidence(browser, scored):
    run, weights = scored[0], load_weights()["alone"]
    first = rows(run / "loops.csv")[0]  # which no revisit has helped
    page = browser.open(run / "report.html", f"#frame={first['query_frame']}")
    table = page.table("#evidence")
    assert [row[0] for row in table if not row[0].startswith("Rules out")] == [
        f"{term} ({'for' if weight > 0 else 'against'})"
        for own in weights.values()
        for term, weight in own.items()
        if term != "bias"
    ]
    chances = [float(row[2]) for row in table if row[0].startswith("Rules out")]
    assert np.prod(chances) == pytest.approx(float(first["confidence"]), abs=1e-3)
    assert len(page.each("#evidence .scale .tick", "1")) == len(table)


def test_a_frame_is_chosen_by_chart_form_and_keys_and_is_then_in_view(browser, scored):
    page, frames = browser.open(scored[0] / "report.html"), rows(scored[0] / "frames.csv")

    def chosen():
        assert page.in_view("#detail-title")
        return int(re.match(r"Frame (\d+)", page.text("#detail-title"))[1])

    page.click("#timeline", at=(0.3, 0.5))
    assert 30 < (first := chosen()) < 45
    assert page.run("location.hash") == f"#frame={first}"
    left, _, right, _ = page.box("#timeline")
    assert np.mean(page.box("#timeline .mark")[::2]) == pytest.approx(
        0.7 * left + 0.3 * right, abs=6
    )
    page.press("ArrowRight", "ArrowRight", "ArrowLeft")
    assert (chosen(), page.run("location.hash")) == (first + 1, f"#frame={first + 1}")
    for chart in ("matrix", "trajectory", "growth"):
        before = chosen()
        page.click(f"#{chart}", at=(0.7, 0.7))
        assert chosen() != before
        assert page.in_view(f"#{chart} .mark")

    page.click("#stamp")
    page.press(*frames[77]["stamp"][:14], "Enter")
    assert chosen() == 77
    page.run("(e => (e.focus(), e.select()))(document.getElementById('number'))")
    page.press(*"110", "Enter")
    assert chosen() == 110
    page.press("Tab", "Tab", "Tab", "Tab", "Tab", "Enter")
    assert np.diff(page.box("#large")[::2]) > 2 * np.diff(page.box("#pair")[::2])
    page.press("Escape")
    assert page.each("dialog", "e.open") == [False]

    page.run("document.querySelector('#list a').focus()")
    page.press("Tab", "Enter")
    assert (
        [str(chosen())]
        == page.each("#list .chosen a", "e.textContent")
        == [page.table("#list")[1][0]]
    )


def test_a_narrow_screen_shows_what_is_chosen_and_needs_no_sideways_scrolling(browser, scored):
    page = browser.open(scored[0] / "report.html", "#frame=9999", PHONE)
    assert "no frame 9999" in page.text("#notice")
    page.click("#list a")
    assert page.in_view("#detail-title") and page.in_view("#pair")
    assert page.run("document.documentElement.scrollWidth <= innerWidth")


def test_the_trajectory_has_its_correction(browser, scored):
    run, page = scored[0], browser.open(scored[0] / "report.html")
    assert page.each("#views button", "e.textContent") == ["Corrected", "Optimised", "Odometry"]
    ways = read_slot(run / "report.html", "run")["ways"]
    ways["optimized"] = read_slot(run / "report.html", "optimized")
    for name in ("odometry", "corrected", "optimized"):
        drawn = np.transpose([ways[name]["x"], ways[name]["y"]])
        assert drawn == pytest.approx(np.loadtxt(run / f"{name}.txt")[:, 1:3], abs=1e-3)


def test_a_run_against_a_saved_map_has_its_loops_on_the_charts(browser, demo):
    run = demo[0] / "second"
    loops = rows(run / "loops.csv")
    page = browser.open(run / "report.html", f"#frame={loops[-1]['query_frame']}")
    assert page.tiles()["to the saved map"] == str(len(loops))
    assert page.text("#detail-title").endswith(f"frame {loops[-1]['match_frame']} of session 0")
    green = """(() => {
      const { data } = e.getContext("2d").getImageData(0, 0, e.width, e.height);
      const green = (n) => data[n] < 30 && data[n + 1] > 100 && data[n + 2] < 99;
      return data.filter((_, n) => n % 4 === 0 && green(n)).length;
    })()"""
    for chart in ("#timeline", "#map-matrix", "#trajectory"):
        assert page.each(f"{chart} canvas", green)[0] > 2 * len(loops)
        assert page.each(f"{chart} .mark", "1")


def test_nothing_looks_surer_than_it_is_and_names_stay_text(browser, strict):
    run, first = strict
    best = max(rows(run / "frames.csv"), key=lambda row: float(row["confidence"] or 0))
    page = browser.open(run / "report.html", f"#frame={best['frame']}&session=1")
    assert 0.995 < float(best["confidence"]) < 1
    assert page.facts()["Confidence"] == f"{best['confidence']} (min_confidence is 0.999999)"
    assert page.text("#detail-title") == f"Frame {best['frame']} of session 1: near miss"
    assert page.tiles()["precision: no loop was scored"] == "\N{EN DASH}"
    assert "Lower min_confidence from 0.999999 to 0.5" in page.text("#advice")
    assert (
        len(listed(page, "#list", "Loops at the defaults"))
        == int(page.tiles()["missed revisits"]) - 1
    )
    assert str(first) in page.text("#inputs")
    assert shlex.split(page.text("#command"))[-2:] == ["--after", str(first)]
    assert page.each("#planted", "1") == []
    bad, _ = page.run(EVERY_FRAME % json.dumps(["#frame=4&session=1", "#frame=3"]))
    assert (bad["Refused at"], "max_rate_hz" in page.text("#notice")) == ("image", True)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """With odometry that leads straight on, and with room for only a few pictures."""
    folder, poses = tmp_path_factory.mktemp("sampled"), np.tile(TRUTH[0], (64, 1, 1))
    poses[:, 0, 3] += np.arange(64)
    write_trajectory(folder / "poses.txt", range(0, 64 * SECOND, SECOND), poses)
    images = write_images(folder / "images", lap_images(1.6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_page, "PAGE_BYTES", 0)
        patch.setattr(report_page, "LEAST_PICTURE_BYTES", 300_000)
        settings = {"odometry": str(folder / "poses.txt"), "max_keyframe_overlap": 0.8}
        replayed(folder / "run", images, **settings)
    return folder / "run"


def test_odometrys_part_is_shown_and_a_frame_without_pictures_leads_to_one(browser, sampled):
    page, loops = browser.open(sampled / "report.html"), rows(sampled / "loops.csv")
    assert (sampled / "report.html").stat().st_size < 420_000
    assert page.tiles()["overrule odometry"] == str(len(loops))
    assert "drift explains" in page.facts()["Overrules odometry"]
    refused = [row["frame"] for row in rows(sampled / "frames.csv") if row["stage"] == "odometry"]
    pictured = read_slot(sampled / "report.html", "pictures")["lines"]
    page.open(sampled / "report.html", f"#frame={next(n for n in refused if n not in pictured)}")
    assert "drift explains" in page.text("#verdict")
    page.click("#pair-note button", "Open frame")
    assert page.facts()["Refused at"].startswith(("odometry", "confidence")) and page.in_view(
        "#pair"
    )


def test_no_line_joins_two_recordings_or_crosses_a_jump_of_odometry(tmp_path):
    images, poses = write_images(tmp_path / "images", lap_images()[:12]), TRUTH[:12].copy()
    poses[8:, 0, 3] += 500
    write_trajectory(tmp_path / "poses.txt", range(0, 12 * SECOND, SECOND), poses)
    replayed(run := tmp_path / "run", images, images, odometry=str(tmp_path / "poses.txt"))
    evaluated(run, tmp_path / "poses.txt")
    assert read_slot(run / "report.html", "run")["ways"]["odometry"]["starts"] == [0, 8, 12, 20]
    assert read_slot(run / "report.html", "truth")["way"]["starts"] == [0, 12]


def test_a_report_of_another_release_is_left_alone(tmp_path, caplog):
    replayed(tmp_path / "run", write_images(tmp_path / "images", [picture(0), picture(1)]))
    (tmp_path / "run/report.html").write_text("<p>old</p>")
    (tmp_path / "truth.csv").write_text("1,0\n")
    evaluated(tmp_path / "run", tmp_path / "truth.csv")
    assert (tmp_path / "run/report.html").read_text() == "<p>old</p>"
    assert "Replay again" in caplog.text
