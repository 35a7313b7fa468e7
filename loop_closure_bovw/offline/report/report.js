// The report: choosing a frame, by its address, the form, a chart or the keys.

// The frame that an address names or else the nearest, and what to say if it is not that very one.
function findFrame({ all, frames, parameters }, address) {
  const by = address.has("stamp") ? "stamp" : "frame", text = address.get(by).trim();
  if (!/^-?\d+(\.\d+)?$/.test(text)) return [undefined, `“${text}” is not a ${by === "stamp" ? "stamp in seconds" : "frame's number"}.`];
  const column = by === "stamp" ? frames.stamp : frames.position, gap = (n) => Math.abs(column[n] - text);
  const elsewhere = (n) => address.has("session") && String(frames.session[n]) !== address.get("session");
  const n = least(all, (other) => gap(other) + 1e-7 * elsewhere(other));
  if (gap(n) < 1e-6) return [n, ""];
  if (by === "stamp") return [n, `The nearest stamp is ${gap(n).toFixed(3)} s from ${text}.`];
  return [n, `The run has no frame ${text}${parameters.max_rate_hz ? ", or max_rate_hz left it out" : ""}. This is the nearest.`];
}

start(async () => {
  const [data, truth, optimized, pictures] = await Promise.all(["run", "truth", "optimized", "pictures"].map(unpack));
  const run = new Run(data, truth), { sessions } = run.summary;
  showSummary(run);
  if (!run.all.length) return;
  const opening = [run.byKind.false, run.loops, run.byKind.near, run.all].find((own) => own.length);
  let chosen = opening.find((n) => pictures.lines[n]) ?? opening[0], markers = [];
  const { go, follow } = navigation((address) => {
    const [found, notice] = address.has("frame") || address.has("stamp") ? findFrame(run, address) : [];
    chosen = found ?? chosen;
    $("notice").textContent = notice ?? "";
    [$("session").value, $("number").value, $("stamp").value] = [run.frames.session[chosen], run.frames.position[chosen], ""];
    for (const mark of markers) mark?.(chosen);
    return showFrame(run, chosen, pictures, go);
  });
  const open = (n) => n !== undefined && go(run.address(n));
  const step = (by) => chosen + by in run.all && go(run.address(chosen + by), true);
  $("session-label").hidden = sessions.length < 2;
  $("session").append(...sessions.map((session) => element("option", [session])));
  $("finder").onsubmit = (event) => {
    event.preventDefault();
    const wanted = $("stamp").value.trim() ? { stamp: $("stamp").value } : { frame: $("number").value };
    go(`#${new URLSearchParams(sessions.length > 1 ? { ...wanted, session: $("session").value } : wanted)}`);
  };
  [$("previous").onclick, $("next").onclick] = [() => step(-1), () => step(1)];
  stepByKeys(step);
  if (truth) showScore(run);
  showFunnel(run);
  markers = [
    showTimeline(run, open), showTrajectory(run, optimized, open), showGrowth(run, open), showList(run, go),
    ...(await showMatrices(run, open)),
  ];
  await follow();
});
