// A run as a whole. What draws a chart returns the means to mark a frame on it.
function showSummary({ summary, parameters, defaults, frames, loops, earlier }) {
  const ending = summary.interrupted ? ", until it was interrupted" : "";
  document.title = $("headline").textContent = `${counted(summary.loops, "loop")} in ${counted(summary.frames, "frame")}${ending}`;
  const inputs = summary.inputs.map((input) => `${input.path} ${input.topic}`.trim()).join(", ");
  const changed = Object.keys(defaults).map((name) => `${name} = ${parameters[name]}`).join(", ");
  $("inputs").append(`${inputs} · ${changed || "default parameters"}`);
  const times = Object.entries(summary.milliseconds_per_frame), total = times.reduce((sum, [, ms]) => sum + ms, 0);
  const some = (n, name) => n > 0 && [count(n), name];
  fillTiles("facts", [
    [count(summary.published_loops), "published"],
    [count(summary.pose_kinds.metric ?? 0), "with a metric pose"],
    earlier.session.length && [count(loops.filter((n) => frames.match[n] < 0).length), "to the saved map"],
    some(summary.recognisers.network, "by the network"),
    some(loops.filter((n) => frames.overrules[n]).length, "overrule odometry"),
    "localised_frames" in summary && [count(summary.localised_frames), "frames localised"],
    [count(summary.keyframes), "keyframes"],
    [`${total.toFixed(1)} ms`, "per frame"],
  ]);
  fillTable($("times"), null, times.map(([stage, ms]) => [stage, scale([0, ms / total], COLOURS.line), `${ms.toFixed(2)} ms`]));
}

function showScore({ truth }) {
  const { figures } = truth, scored = figures.correct_loops + figures.false_loops, asked = figures.required_queries;
  fillTiles("scores", [
    [scored ? percent(figures.precision) : "–", scored ? "precision" : "precision: no loop was scored"],
    [asked ? percent(figures.recall) : "–", asked ? "recall" : "recall: no revisits"],
    [count(figures.false_loops), "false loops"],
    [count(truth.missed.length), "missed revisits"],
    figures.left_out_loops && [count(figures.left_out_loops), "loops left out"],
  ]);
  if (!asked || !truth.curve.length) return;
  $("truth-section").hidden = false;
  const points = truth.curve.map(([, precision, recall]) => [recall, precision]);
  new Chart("curve", "Precision over recall", 240, (chart) => {
    chart.axes(["recall", 0, 1], ["precision", 0, 1.05]);
    chart.line([[0, points[0][1]], ...points], COLOURS.line, 2);
    if (scored) chart.dots([[figures.recall, figures.precision]], COLOURS.loop, 4);
  });
  $("curve-note").append(`Over all values of min_confidence${scored ? "; the dot is this run" : ""}. Recall at 100% precision is `
    + `${percent(figures.recall_at_full_precision)}, and average precision ${percent(figures.average_precision)}.`);
}

function showFunnel(run) {
  const { all, frames, stages, truth, missed, advice, loops } = run;
  const groups = Map.groupBy(all.filter((n) => frames.stage[n] !== "loop"), (n) => `${frames.stage[n]} ${frames.parameter[n]}`);
  const row = ([name, limit], own, colour) => [
    name, element("code", [limit]), count(own.length), scale([0, own.length / all.length], colour),
    ...(truth ? [count(own.filter((n) => missed.has(n)).length)] : []),
  ];
  const refusals = stages.flatMap((stage) => [...groups.values()].filter(([n]) => frames.stage[n] === stage)
    .map((own) => row(run.cause(own[0]), own, COLOURS.refused)));
  fillTable($("funnel"), ["Outcome", "Limit", "Frames", "", ...(truth ? ["Missed revisits"] : [])],
    [...refusals, row(["A loop", ""], loops, COLOURS.loop)]);
  $("advice").append(...(truth?.advice ?? advice).map(({ text }) => element("li", [text])));
}

// Frames are counted through all recordings, and without those that max_rate_hz left out.
const frameAxis = ({ all, frames }) => (all.every((n) => frames.position[n] === n) ? "frame" : "index of the frame in the run");

function showTimeline(run, open) {
  const { all, frames, byKind, missed, parameters } = run, spot = (n) => [n, frames.confidence[n] ?? 0];
  const end = Math.max(all.length, 2) - 0.5, name = frameAxis(run);
  const chart = new Chart("timeline", "Confidence by frame. The arrow keys step through the frames.", 150, () => {
    chart.axes([name, -0.5, end, true], ["confidence", missed.size ? -0.2 : -0.06, 1.06]);
    chart.line([-0.5, end].map((x) => [x, parameters.min_confidence]), COLOURS.quiet, 1, [4, 4]);
    for (const n of all) if (n && frames.session[n] !== frames.session[n - 1]) chart.line([[n - 0.5, 0], [n - 0.5, 1]], COLOURS.ink, 1);
    for (const kind in KINDS) chart.dots(byKind[kind].map(spot), COLOURS[kind]);
    chart.dots([...missed].map((n) => [n, -0.13]), COLOURS.ink);
  }, (distance) => open(least(all, (n) => distance(spot(n), 1, 0.1))));
  fillLegend("legend", Object.entries(KINDS).filter(([kind]) => byKind[kind].length).map(([kind, label]) => [COLOURS[kind], label])
    .concat(missed.size ? [[COLOURS.ink, "missed revisit"]] : []));
  $("legend").append(`Click a chart, or press ← and →.${run.summary.sessions.length > 1 ? " Upright lines part the sessions." : ""}`);
  return (n) => chart.mark([spot(n)]);
}

// `columnOf` places a best candidate on the x axis, or gives null if it belongs on the other matrix.
async function showMatrix(run, open, id, png, [name, columns], columnOf) {
  const { all, frames, byKind } = run, rows = run.matrices.frames, image = await picture(png, "png"), side = frameAxis(run);
  const column = (n) => (frames.match[n] === null ? null : columnOf(frames.match[n]));
  const spot = (n) => [column(n) ?? (id === "matrix" ? n : 0), n];
  $(`${id}-section`).hidden = false;
  const chart = new Chart(id, `Similarity of each frame to each ${name}`, 340, () => {
    chart.axes([name, -0.5, columns - 0.5, true], [side, rows - 0.5, -0.5, true]);
    chart.pen.imageSmoothingEnabled = false;
    chart.pen.drawImage(image, chart.left, chart.top, chart.width, chart.height);
    for (const kind of Object.keys(KINDS).slice(1)) chart.dots(byKind[kind].filter((n) => column(n) !== null).map(spot), COLOURS[kind]);
  }, (distance) => open(least(all, (n) => distance(spot(n), 0.01))));
  return (n) => chart.mark([spot(n)]);
}

function showMatrices(run, open) {
  const { own, map, frames } = run.matrices, kept = run.earlier.session.length;
  return Promise.all([
    own && showMatrix(run, open, "matrix", own, ["earlier frame", frames], (match) => (match < 0 ? null : match)),
    map && showMatrix(run, open, "map-matrix", map, ["keyframe of the map", kept], (match) => (match < 0 ? match + kept : null)),
  ]);
}

function showTrajectory(run, optimized, open) {
  const { frames, byKind, truth } = run, { odometry, corrected, map } = run.ways;
  const [driven, mapped] = [usableWay(odometry), usableWay(map)], before = mapped ? null : driven;
  const several = driven?.starts.length > 1 ? " Each piece has a frame of its own: it is another session, or odometry has jumped." : "";
  const views = [
    { name: "Corrected", way: usableWay(corrected), mapped, before, note: "The pose as it was published, knowing only the past." },
    { name: "Optimised", way: usableWay(optimized), before, note: "As bovw optimize has solved it." },
    { name: "Saved map", way: null, mapped, note: "A dot is a keyframe to which a loop leads." },
    { name: "Odometry", way: driven, note: `Uncorrected.${several}` },
    { name: "Truth", way: usableWay(truth?.way), note: "" },
  ].filter(({ name, way }) => way || (name === "Saved map" && mapped));
  if (!views.length) return null;
  let [view, chosen] = [views[0], null];
  const place = (n) => (n < 0 ? view.mapped : view.way)?.place(n), other = (n) => place(frames.match[n]);
  const colour = (row) => sessionColour(frames.session[view.way.keys[row]]);
  const spot = (n) => (view.way ? place(n) : run.kinds[n] === "refused" ? undefined : other(n));
  $("trajectory-section").hidden = false;
  const chart = new Chart("trajectory", "The trajectory from above", 320, () => {
    chart.ground([view.way, view.mapped, view.before].filter(Boolean));
    if (view.mapped) chart.way(view.mapped, () => "#c9ced6", 5);
    if (view.before) chart.way(view.before, () => COLOURS.refused, 1.5, [3, 3]);
    if (view.way) chart.way(view.way, colour);
    for (const kind of ["unscored", "loop", "false"]) chart.links(byKind[kind].filter(spot).map((n) => [spot(n), other(n) ?? spot(n)]), COLOURS[kind]);
    chart.starts(view.way ?? view.mapped, view.way ? colour : () => COLOURS.quiet);
  }, (distance) => open(least(run.all.filter(spot), (n) => distance(spot(n)))));
  const mark = (n) => chart.mark(spot(chosen = n) ? [spot(n), view.way && run.kinds[n] !== "refused" && other(n)] : []);
  const describe = () => {
    const sessions = view.way ? [...new Set(view.way.starts.map((row) => frames.session[view.way.keys[row]]))] : [];
    fillLegend("trajectory-legend", [
      ...sessions.map((session) => [sessionColour(session), `session ${session}`]),
      ...(view.mapped ? [["#c9ced6", "saved map"]] : []), ...(view.before ? [[COLOURS.refused, "odometry, dashed"]] : []),
    ]);
    $("trajectory-note").textContent = `${view.note}${view.way ? " A disc starts each unbroken piece. Thin lines are loops." : ""}`;
  };
  toggles($("views"), views.map(({ name }) => name), (n) => { view = views[n]; describe(); chart.redraw(); mark(chosen); });
  describe();
  return mark;
}

function showGrowth(run, open) {
  const { growth, all } = run, most = Math.max(5, ...growth.map(([, keyframes]) => keyframes)), name = frameAxis(run);
  const spot = (n) => [n, growth.findLast(([frame]) => frame <= n)[1]];
  const chart = new Chart("growth", "Keyframes by frame", 240, () => {
    chart.axes([name, 0, Math.max(all.length, 5), true], ["keyframes", 0, 1.05 * most, true]);
    chart.line(growth, COLOURS.line, 2);
  }, (distance) => open(least(all, (n) => distance([n, 0], 1, 0))));
  return (n) => chart.mark([spot(n)]);
}

function showList(run, go) {
  const { truth, byKind, frames } = run, overruling = run.loops.filter((n) => frames.overrules[n]);
  const rescued = run.all.filter((n) => frames.rescue[n]);
  const filters = [
    ["Loops", run.loops], ["Near misses", byKind.near],
    ...(truth ? [["False", byKind.false], ["Missed", truth.missed]] : []),
    ...[["Left out", byKind.unscored], ["Overruling odometry", overruling], ["Loops at the defaults", rescued]].filter(([, own]) => own.length),
    ["All frames", run.all],
  ];
  const heading = ["Frame", "Best candidate", "Confidence", "Inliers", "Outcome", "Pose, or refused at", "Recogniser"];
  return pagedList($("list"), filters, heading, (n) => {
    const frame = run.frame(n), found = frame.match !== null, kind = run.kinds[n];
    return [
      run.name(n), ...(found ? [run.name(frame.match), frame.confidence.toFixed(6), frame.inliers] : ["", "", ""]),
      element("span", [KINDS[kind]], { className: kind }), frame.pose_kind || frame.stage, frame.recogniser,
    ];
  }, (n) => run.address(n), go);
}
