"use strict";
// All text reaches the page as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const run = JSON.parse($("run").textContent);
const truth = JSON.parse($("truth").textContent);
const summary = run.summary;
const COLOURS = { loop: "#0a8f5b", near: "#d98500", false: "#d1233b", line: "#4c78c9" };
const PAGE = 12;
const STAGES = {
  image: "The image could not be used",
  stamp: "The frame came late",
  features: "Too few corners",
  recent: "Only the recent past is in the map",
  retrieval: "No keyframe resembles it",
  matching: "Too few matches",
  geometry: "Too few matches fit one geometry",
  level: "Shifted too far up or down",
  confidence: "Verified, but not convincing",
  odometry: "Odometry contradicts it",
};
const FIELDS = ["query", "match", "loop", "querySession", "queryFrame", "matchSession", "matchFrame",
  "matches", "inliers", "model", "confidence", "similarity", "rarity", "area", "result",
  "recogniser", "margin", "change", "run"];
const falseQueries = new Set(truth?.false), missedQueries = new Set(truth?.missed);
const pairs = run.pairs.map((row) => {
  const pair = Object.fromEntries(FIELDS.map((name, n) => [name, row[n]]));
  pair.kind = !pair.loop ? "near" : falseQueries.has(pair.query) ? "false" : "loop";
  return pair;
});
const count = (n) => n.toLocaleString("en");
const percent = (x) => `${(100 * x).toFixed(1)}%`;
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const frameName = (session, frame) =>
  summary.sessions.length > 1 || session !== summary.sessions[0] ? `${frame} of session ${session}` : `${frame}`;

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fillTable(id, heading, rows) {
  const made = rows.map((cells) => element("tr", cells.map((cell) => element("td", [cell]))));
  const top = heading ? [element("tr", heading.map((name) => element("th", [name])))] : [];
  $(id).replaceChildren(...top, ...made);
  return made;
}

function fillTiles(id, tiles) {
  $(id).replaceChildren(...tiles.map(([value, name]) => element("div", [element("b", [value]), name])));
}

function bar(part, colour = COLOURS.line) {
  const filled = element("div");
  Object.assign(filled.style, { width: `${100 * part}%`, background: colour });
  return element("div", [filled], { className: "bar" });
}

function picture(base64, type) {
  const image = Object.assign(new Image(), { src: `data:image/${type};base64,${base64}` });
  return image.decode().then(() => image);
}

// Draws axes over the ranges, and returns the means to draw in their units.
function chart(id, [x0, x1], [y0, y1], xName, yName) {
  const canvas = $(id), pen = canvas.getContext("2d");
  const [left, right, top, bottom] = [130, canvas.width - 40, 20, canvas.height - 90];
  const at = (x, y) => [left + (right - left) * (x - x0) / (x1 - x0), bottom - (bottom - top) * (y - y0) / (y1 - y0)];
  const ticks = (a, b) => {
    const span = Math.abs(b - a), unit = 10 ** Math.floor(Math.log10(span / 3));
    const step = unit * [1, 2, 5].find((k) => span / (unit * k) < 8), first = Math.ceil(Math.min(a, b) / step);
    const values = Array.from({ length: 9 }, (_, n) => +((first + n) * step).toPrecision(8));
    return values.filter((value) => value <= Math.max(a, b));
  };
  Object.assign(pen, { font: "24px system-ui, sans-serif", fillStyle: "#5a6575", strokeStyle: "#c5cbd4", lineWidth: 2 });
  pen.strokeRect(left, top, right - left, bottom - top);
  pen.textAlign = "right";
  for (const y of ticks(y0, y1)) pen.fillText(count(y), left - 10, at(x0, y)[1] + 8);
  pen.textAlign = "center";
  for (const x of ticks(x0, x1)) pen.fillText(count(x), at(x, y0)[0], bottom + 32);
  pen.fillText(xName, (left + right) / 2, bottom + 72);
  pen.rotate(-Math.PI / 2);
  pen.fillText(yName, -(top + bottom) / 2, 26);
  pen.resetTransform();
  const line = (points, colour, width) => {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round", lineJoin: "round" });
    pen.beginPath();
    for (const point of points) pen.lineTo(...at(...point));
    pen.stroke();
  };
  const dot = (point, colour, half = 4) => {
    const [x, y] = at(...point);
    pen.fillStyle = colour;
    pen.fillRect(x - half, y - half, 2 * half, 2 * half);
  };
  // A click chooses the pair that has a point nearest to it.
  const choosable = (candidates, pointsOf) => canvas.addEventListener("click", (click) => {
    const zoom = canvas.width / canvas.clientWidth;
    let best = null, least = 60;
    for (const pair of candidates) for (const point of pointsOf(pair)) {
      const [x, y] = at(...point), gap = Math.hypot(x - click.offsetX * zoom, y - click.offsetY * zoom);
      if (gap < least) [best, least] = [pair, gap];
    }
    if (best) choose(best, true);
  });
  return { pen, line, dot, choosable, box: [left, top, right - left, bottom - top] };
}

function showSummary() {
  const ending = summary.interrupted ? ", until it was interrupted" : "";
  $("headline").append(`${counted(summary.loops, "loop")} in ${counted(summary.frames, "frame")}${ending}`);
  const inputs = summary.inputs.map((input) => `${input.path} ${input.topic}`.trim()).join(", ");
  const changed = Object.entries(run.changed).map(([name, value]) => `${name} = ${value}`).join(", ");
  $("inputs").append(`${inputs} · ${changed || "default parameters"}`);
  const times = Object.entries(summary.milliseconds_per_frame), total = times.reduce((sum, [, ms]) => sum + ms, 0);
  fillTiles("facts", [
    [count(summary.published_loops), "loops published"],
    [count(summary.pose_kinds.metric ?? 0), "loops with a metric pose"],
    ...(summary.recognisers.network ? [[count(summary.recognisers.network), "loops found by the network"]] : []),
    [count(summary.keyframes), "keyframes"],
    [count(summary.words), "words"],
    [`${total.toFixed(1)} ms`, "per frame"],
  ]);
  let left = summary.frames;
  const steps = run.funnel.map(([stage, refused, parameter, value]) => {
    left -= refused;
    const governor = parameter ? element("code", [`${parameter} = ${value}`]) : "";
    return [STAGES[stage], `−${count(refused)}`, bar(left / summary.frames), count(left), governor];
  });
  fillTable("funnel", ["Step", "Refused", "", "Left", "Governed by"], [
    ["All frames", "", bar(1), count(summary.frames), ""],
    ...steps,
    ["Loops", "", bar(left / summary.frames, COLOURS.loop), count(left), ""],
  ]);
  fillTable("times", null, times.map(([stage, ms]) => [stage, bar(ms / total), `${ms.toFixed(2)} ms`]));
  const most = Math.max(5, ...run.growth.map(([, keyframes]) => keyframes));
  chart("growth", [0, Math.max(summary.frames, 5)], [0, 1.05 * most], "frame", "keyframes").line(run.growth, COLOURS.line, 4);
}

async function showMatrix() {
  const size = run.matrix.frames, plot = chart("matrix", [0, size], [size, 0], "earlier frame", "frame");
  plot.pen.imageSmoothingEnabled = false;
  plot.pen.drawImage(await picture(run.matrix.png, "png"), ...plot.box);
  const placed = pairs.filter((pair) => pair.match !== null), spot = (pair) => [pair.match + 0.5, pair.query + 0.5];
  for (const kind of ["near", "loop", "false"])
    for (const pair of placed) if (pair.kind === kind) plot.dot(spot(pair), COLOURS[kind]);
  plot.choosable(placed, (pair) => [spot(pair)]);
}

function showTrajectory() {
  const known = Object.keys(truth?.places ?? {}).length > 0, places = known ? truth.places : run.places;
  const way = Object.values(places);
  if (!way.length) return;
  $("trajectory-section").hidden = false;
  $("trajectory-title").append(known ? "True trajectory" : "Trajectory by odometry");
  const [xs, ys] = [0, 1].map((axis) =>
    way.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]));
  const shape = 950 / 790, reach = 0.55 * Math.max((xs[1] - xs[0]) / shape, ys[1] - ys[0], 0.1);
  const around = ([low, high], half) => [(low + high) / 2 - half, (low + high) / 2 + half];
  const plot = chart("trajectory", around(xs, reach * shape), around(ys, reach), "metres", "metres");
  plot.line(way, COLOURS.line, 3);
  const loops = pairs.filter((pair) => pair.loop && places[pair.query] && places[pair.match]);
  const ends = (pair) => [places[pair.query], places[pair.match]];
  for (const pair of loops) {
    plot.line(ends(pair), COLOURS[pair.kind], 2);
    plot.dot(places[pair.query], COLOURS[pair.kind]);
  }
  plot.choosable(loops, (pair) => [...ends(pair), [0, 1].map((axis) => (ends(pair)[0][axis] + ends(pair)[1][axis]) / 2)]);
}

function showTruth() {
  if (!truth) return;
  $("truth-section").hidden = false;
  const figures = truth.figures;
  fillTiles("scores", [
    [percent(figures.precision), "precision"],
    [percent(figures.recall), "recall"],
    [count(figures.false_loops), "false loops"],
    [percent(figures.recall_at_full_precision), "recall at 100% precision"],
    [percent(figures.average_precision), "average precision"],
  ]);
  const plot = chart("curve", [0, 1], [0, 1.05], "recall", "precision");
  const points = truth.curve.map(([, precision, recall]) => [recall, precision]);
  plot.line([[0, points[0]?.[1] ?? 1], ...points], COLOURS.line, 4);
  plot.dot([figures.recall, figures.precision], COLOURS.loop, 9);
  const spans = [];
  for (const query of truth.missed) {
    if (spans.at(-1)?.[1] === query - 1) spans.at(-1)[1] = query;
    else spans.push([query, query]);
  }
  const named = spans.slice(0, 60).map(([a, b]) => (a === b ? a : `${a}–${b}`)).join(", ");
  $("missed").append(`The dot is this run. Missed frames: ${named || "none"}${spans.length > 60 ? " and more" : ""}.`);
}

const filters = {
  Loops: (pair) => pair.loop,
  "Near misses": (pair) => !pair.loop,
  ...(truth && { False: (pair) => pair.kind === "false", Missed: (pair) => missedQueries.has(pair.query) }),
};
let filter = "Loops", first = 0, chosen = null;

function showList() {
  $("filters").replaceChildren(...Object.keys(filters).flatMap((name) => {
    const label = `${name} (${count(pairs.filter(filters[name]).length)})`;
    const onclick = () => { [filter, first] = [name, 0]; showList(); };
    return [element("button", [label], { onclick, ariaPressed: String(name === filter) }), " "];
  }));
  const listed = pairs.filter(filters[filter]), shown = listed.slice(first, first + PAGE);
  const rows = fillTable("list", ["Frame", "Earlier frame", "Confidence", "Inliers", "Pose, or refused by", "Recogniser"], shown.map((pair) => [
    frameName(pair.querySession, pair.queryFrame), frameName(pair.matchSession, pair.matchFrame),
    element("span", [pair.confidence.toFixed(2)], { className: pair.kind }), pair.inliers, pair.result,
    pair.recogniser,
  ]));
  rows.forEach((row, n) => Object.assign(row, { onclick: () => choose(shown[n]), className: shown[n] === chosen ? "chosen" : "" }));
  $("page").textContent = listed.length ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(listed.length)}` : "none";
  $("earlier").disabled = first === 0;
  $("later").disabled = first + PAGE >= listed.length;
}

async function choose(pair, scroll = false) {
  chosen = pair;
  if (!filters[filter](pair)) filter = pair.loop ? "Loops" : "Near misses";
  first = Math.floor(pairs.filter(filters[filter]).indexOf(pair) / PAGE) * PAGE;
  showList();
  const title = { loop: "Loop", near: "Near miss", false: "False loop" }[pair.kind];
  $("detail-title").textContent =
    `${title}: frame ${frameName(pair.querySession, pair.queryFrame)} and frame ${frameName(pair.matchSession, pair.matchFrame)}`;
  fillTable("evidence", null, [
    ["Confidence", `${pair.confidence} (min_confidence is ${run.minConfidence})`],
    [pair.loop ? "Pose" : "Refused", pair.loop ? pair.result : STAGES[pair.result]],
    ["Recogniser", pair.recogniser === "network" ? "The network, whose matches are patches" : "Corners"],
    ["Inliers", `${pair.inliers} distinct, from ${pair.matches} matches (${pair.model})`],
    ...(pair.recogniser === "network" ? [
      ["Margin", `${pair.margin} times the support of other places`],
      ["Change", `${pair.change} (under 0.06 in like light)`],
      ["Run", `${counted(pair.run, "keyframe")} matched in order`],
    ] : [["Rarity", `${percent(pair.rarity)} of the inliers match nowhere else`]]),
    ["Area", `The inliers span ${percent(pair.area)} of the image`],
    ["Similarity", `${pair.similarity}`],
  ]);
  if (scroll) $("detail-section").scrollIntoView({ block: "nearest", behavior: "smooth" });
  await showPictures(pair);
}

async function showPictures(pair) {
  const canvas = $("pair"), lines = run.lines[pair.query] ?? [];
  const held = [pair.query, pair.match].map((index) => run.pictures[index]).filter(Boolean);
  canvas.hidden = !run.pictures[pair.query];
  $("pair-note").textContent = lines.length ? "The frame is on the left. Lines are a sample of the inliers."
    : pair.match === null ? "The earlier frame is from the map of another run, which holds no pictures."
    : "To keep this file small, only a sample of the pairs has its matches drawn. ";
  const pictured = pairs.filter((other) => other.loop === pair.loop && run.lines[other.query]);
  if (!lines.length && pictured.length) {
    const gap = (other) => Math.abs(other.query - pair.query);
    const nearest = pictured.reduce((a, b) => (gap(b) < gap(a) ? b : a));
    $("pair-note").append(element("button", ["Show the nearest that has"], { onclick: () => choose(nearest) }));
  }
  const images = await Promise.all(held.map((jpeg) => picture(jpeg, "jpeg")));
  if (canvas.hidden || pair !== chosen) return;
  const shift = images[0].width + 4, pen = canvas.getContext("2d");
  canvas.width = 2 * (shift + (images[1] ?? images[0]).width);
  canvas.height = 2 * Math.max(...images.map((image) => image.height));
  pen.scale(2, 2);
  images.forEach((image, n) => pen.drawImage(image, n * shift, 0));
  Object.assign(pen, { strokeStyle: "#20ff70b0", fillStyle: "#ffe600", lineWidth: 0.7 });
  for (let n = 0; n < lines.length; n += 4) {
    const ends = [[lines[n], lines[n + 1]], [lines[n + 2] + shift, lines[n + 3]]];
    pen.beginPath();
    for (const end of ends) pen.lineTo(...end);
    pen.stroke();
    for (const [x, y] of ends) pen.fillRect(x - 1.5, y - 1.5, 3, 3);
  }
}

$("earlier").onclick = () => { first -= PAGE; showList(); };
$("later").onclick = () => { first += PAGE; showList(); };
showSummary();
showTrajectory();
showTruth();
showList();
const opening = pairs.find((pair) => pair.loop && run.lines[pair.query]) ?? pairs[0];
Promise.all([showMatrix(), opening && choose(opening)]).then(() => { document.body.dataset.ready = "true"; });
