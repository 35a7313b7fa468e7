// One frame of a run: what became of it, and why.
const STAGES = {
  image: "The image could not be used",
  stamp: "The frame came late",
  skipped: "Too like the last frame to be searched",
  features: "Too few corners",
  recent: "Nothing to return to yet",
  retrieval: "No keyframe resembles it",
  matching: "Too few matches",
  geometry: "Too few inliers",
  level: "Shifted too far up or down",
  confidence: "Verified, but not convincing",
  odometry: "Odometry contradicts it",
};
// Refusals that no parameter's value explains, by stage and parameter.
const CAUSES = {
  "retrieval scoring": STAGES.retrieval,
  "matching match_ratio": "Matches only by chance",
  "geometry ": "A reflection",
  "recent ": "The map is empty",
};
const KINDS = { refused: "no loop", near: "near miss", unscored: "loop left out of the score", loop: "loop", false: "false loop" };
const SHORT_GAP = 16; // frames between two loops, within which the camera is hardly anywhere new

// A run's data, and the questions that the page asks of it. A frame is its index.
class Run {
  constructor(data, truth) {
    Object.assign(this, data, { truth, all: range(data.summary.frames), missed: new Set(truth?.missed), spreads: new Map() });
    const { stage, confidence } = data.frames, verdicts = { true: "loop", false: "false", null: "unscored" };
    this.kinds = this.all.map((n) =>
      stage[n] === "loop" ? (truth ? verdicts[truth.right[n]] : "loop") : confidence[n] >= data.nearMiss ? "near" : "refused");
    this.loops = this.all.filter((n) => stage[n] === "loop");
    this.byKind = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, this.all.filter((n) => this.kinds[n] === kind)]));
    // By model: samples of the frames that it has judged, and of the loops among those.
    this.weighed = Object.fromEntries(Object.keys(data.models).map((model) => {
      const judged = this.all.filter((n) => data.frames.weighings[n]?.[model]);
      return [model, [judged, judged.filter((n) => stage[n] === "loop" && this.kinds[n] !== "false")].map(sample)];
    }));
  }

  // A negative index is a keyframe of the saved map.
  frame(n) {
    return n < 0 ? rowOf(this.earlier, this.earlier.session.length + n) : rowOf(this.frames, n);
  }

  // What has refused a frame, and the parameter that sets the limit, if one does.
  cause(n) {
    const [stage, name] = [this.frames.stage[n], this.frames.parameter[n]], other = CAUSES[`${stage} ${name}`];
    return [other ?? STAGES[stage], other || !name ? "" : `${name} = ${this.parameters[name]}`];
  }

  name(n) {
    const { session, position } = this.frame(n);
    return n < 0 || this.summary.sessions.length > 1 ? `${position} of session ${session}` : `${position}`;
  }

  address(n) {
    const { session, position } = this.frame(n);
    return `#frame=${position}${this.summary.sessions.length > 1 ? `&session=${session}` : ""}`;
  }

  // The lowest value of a term in this run, the middle 80% of its loops, and the highest.
  spread(model, term) {
    const key = `${model} ${term}`, { weighings } = this.frames;
    if (!this.spreads.has(key)) {
      const sorted = (frames) => Float64Array.from(frames, (n) => weighings[n][model][term]).sort();
      const [all, loops] = this.weighed[model].map(sorted);
      const usual = loops.length ? [0.1, 0.9].map((part) => loops[Math.floor(part * loops.length)]) : null;
      this.spreads.set(key, { low: all[0], high: all.at(-1), usual });
    }
    return this.spreads.get(key);
  }
}

function placeText(run, n, frame) {
  const { truth, kinds, loops, frames } = run, missed = run.missed.has(n);
  if (frame.stage === "loop") {
    if (!truth) return "";
    const why = frame.match < 0 ? "the truth does not cover the saved map" : "its ends are too few frames apart, or have no true pose";
    const text = { loop: "Correct.", false: "The truth has no revisit between these frames.", unscored: `Left out of the score: ${why}.` }[kinds[n]];
    return missed ? `${text} So the revisit that the truth has here counts as missed.` : text;
  }
  if (truth) {
    const candidate = { true: " Its best candidate is right.", false: " Its best candidate is wrong.", null: "" }[truth.right[n]];
    if (missed) return `A missed revisit.${candidate}`;
    if (truth.right[n]) return "A revisit that the truth allows but does not require.";
    if (!(frame.match < 0)) return `A new place, as far as the truth asks.${candidate}`;
  }
  const [before, after] = [loops.findLast((other) => other < n), loops.find((other) => other > n)];
  if (after - before <= SHORT_GAP && frames.session[before] === frames.session[after])
    return `Probably a missed revisit: frames ${run.name(before)} and ${run.name(after)} close loops.`;
  if (frame.rescue) return "Probably a missed revisit.";
  if (["image", "stamp", "skipped", "features"].includes(frame.stage)) return "";
  if (frame.stage === "recent") return "A new place.";
  return kinds[n] === "near" ? "A missed revisit, or a look-alike." : "A new place, or one that looks too different now.";
}

// Rounded down, so that nothing looks sure or sufficient that is not.
const chanceText = (chance) => (Math.floor(chance * 1e4 + 1e-6) / 1e4).toFixed(4);

function evidenceTable(run, model, numbers) {
  const { terms, weights } = run.models[model], needed = run.parameters.min_confidence, table = element("table");
  const chances = numbers.slice(terms.length), lowest = Math.min(...chances);
  Object.entries(weights).forEach(([explanation, own], n) => {
    const weak = chances[n] < needed || (chances[n] === lowest && lowest < run.sure);
    const bar = scale([0, chances[n]], weak ? COLOURS.false : COLOURS.loop, model === "network" ? undefined : needed);
    const cells = [element("b", [`Rules out “${explanation}”`]), bar, element("span", [chanceText(chances[n])], { className: weak ? "weak" : "" })];
    table.append(element("tr", cells.map((cell) => element("td", [cell]))));
    for (const [term, weight] of Object.entries(own)) {
      const value = numbers[terms.indexOf(term)], { low, high, usual } = run.spread(model, terms.indexOf(term));
      const part = (x) => (high > low ? Math.min(Math.max((x - low) / (high - low), 0), 1) : 0.5);
      const short = weak && usual && (weight > 0 ? value < usual[0] : value > usual[1]);
      const band = scale(usual ? usual.map(part) : [0, 0], "#a9d8c2", part(value));
      band.title = `From ${low} to ${high} in this run${usual ? `; most loops have ${usual[0]} to ${usual[1]}` : ""}`;
      const shown = element("span", [`${value}${short ? (weight > 0 ? " low" : " high") : ""}`], { className: short ? "weak" : "" });
      const row = [`${term} (${weight > 0 ? "for" : "against"})`, band, shown];
      table.append(element("tr", row.map((cell) => element("td", [cell])), { className: "term" }));
    }
  });
  return table;
}

function showEvidence(run, { weighings }) {
  const product = ([model, numbers]) => numbers.slice(run.models[model].terms.length).reduce((a, b) => a * b);
  const parts = Object.entries(weighings ?? {}).sort((a, b) => product(b) - product(a)).flatMap(([model, numbers]) =>
    [element("h3", [run.models[model].title]), evidenceTable(run, model, numbers)]);
  const rule = weighings?.network ? "The confidence adds up such views along a run of keyframes."
    : `The confidence is the product of the bold rows${weighings?.along ? " in the better table, which comes first" : ""}; their tick is min_confidence.`;
  const key = `${rule} A term's bar spans its values in this run, and is green where most loops lie.`;
  $("evidence").replaceChildren(...parts, ...(parts.length ? [element("p", [key], { className: "quiet" })] : []));
}

function showFramePictures(run, n, { match, stage }, { jpegs, lines }, go) {
  const both = jpegs[n] && jpegs[match], note = $("pair-note");
  note.textContent = both ? `This frame comes first${lines[n]?.length ? ", with a sample of the inliers" : ""}. Click to enlarge.`
    : (jpegs[n] && match === null) || stage === "image" ? ""
    : lines[n] && match < 0 ? "The saved map has no picture of the keyframe; store_pictures keeps them."
    : "To keep this file small, only a sample of the frames has pictures. ";
  const alike = Object.keys(lines).map(Number).filter((other) => run.kinds[other] === run.kinds[n]);
  if (!both && !lines[n] && match !== null && alike.length) {
    const nearest = least(alike, (other) => Math.abs(other - n));
    note.append(element("button", [`Open frame ${run.name(nearest)}`], { onclick: () => go(run.address(nearest)) }));
  }
  return showPictures(jpegs[n] ? [jpegs[n], jpegs[match]].filter(Boolean) : [], lines[n]);
}

function showFrame(run, n, pictures, go) {
  const frame = run.frame(n), loop = frame.stage === "loop", kind = run.kinds[n];
  const other = frame.match === null ? null : run.frame(frame.match);
  const title = loop ? `${KINDS[kind]} to frame ${run.name(frame.match)}` : KINDS[kind];
  $("detail-title").replaceChildren(`Frame ${run.name(n)}: `, element("span", [title], { className: kind }));
  const change = (name) => `${name} at ${run.defaults[name]} instead of ${run.parameters[name]}`;
  const rescue = frame.rescue && `With ${frame.rescue[0].map(change).join(" and ")}, it closes a loop to frame ${run.name(frame.rescue[1])}.`;
  $("verdict").textContent = [frame.refusal, placeText(run, n, frame), rescue].filter(Boolean).join(" ");
  fillFacts("about", [
    ["Refused at", !loop && [frame.stage, run.cause(n)[1]].filter(Boolean).join(", with ")],
    ["Best candidate", !loop && (other ? `frame ${run.name(frame.match)}` : "none")],
    ["Earlier frame", frame.match < 0 && `a keyframe of the saved map${other.robot && `, by the robot ${other.robot}`}`],
    ["Confidence", other && `${frame.confidence.toFixed(6)} (min_confidence is ${run.parameters.min_confidence})`],
    ["Recogniser", frame.recogniser],
    ["Matches", frame.counts],
    ["Pose", loop && poseText(frame)],
    ["Not metric", frame.pose_reason],
    ["Overrules odometry", frame.overrules],
    ["Published", loop && (frame.published ? "yes" : "no: it would only repeat the last one")],
    ["Stamp", frame.stamp],
    ["Earlier stamp", other?.stamp],
  ]);
  fillFacts("more", [
    ["Image", `${frame.followed || frame.stage === "skipped" ? "not searched" : counted(frame.corners, "corner")}, ${frame.stored ? "stored as a keyframe" : "not stored"}`],
    ["Frame id", frame.frame_id],
    ["Odometry", frame.stretch && `stretch ${frame.stretch}, after ${counted(frame.stretch, "jump or reset", "jumps or resets")}`],
  ]);
  showEvidence(run, frame);
  $("command").textContent = run.explain[frame.session].join(` ${frame.position} `);
  return showFramePictures(run, n, frame, pictures, go);
}
