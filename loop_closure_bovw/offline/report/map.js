// The page of a map. Loops and keyframes are their rows; so are the vertices of the pose graph.
const STATES = {
  used: ["used", "loop", "The pose graph uses this loop."],
  set_aside: ["set aside", "false", "The pose graph has set this loop aside: it contradicts the odometry or other loops, or joins nothing."],
  new: ["not yet judged", "near", "No solver has judged this loop yet, so it corrects nothing."],
};

function showSessions({ path, facts, loops }) {
  const held = `${counted(facts.keyframes, "keyframe")} and ${counted(loops.id.length, "loop")}`;
  document.title = $("headline").textContent = `${held} in ${counted(facts.sessions.length, "session")}`;
  $("inputs").append(`${path} · ${(facts.bytes / 1e6).toFixed(1)} MB`);
  fillTiles("facts", [
    [count(facts.robots.length), "named robots"],
    [count(facts.pictures), "keyframes with a picture"],
    ...Object.entries(STATES).map(([state, [label]]) => facts.loops[state] && [count(facts.loops[state]), `loops ${label}`]),
    facts.extent_metres && [`${facts.extent_metres.map((side) => side.toFixed(1)).join(" × ")} m`, "extent"],
  ]);
  fillTable($("sessions"), ["Session", "Robot", "Keyframes", "From", "To", "Odometry in the map's frame"], facts.sessions.map((own) => {
    const dot = element("b", ["● "]), { stretches, stretches_in_map_frame: placed } = own;
    dot.style.color = sessionColour(own.session);
    const joined = !stretches ? "no poses" : !placed ? "not joined" : stretches === 1 ? "all" : `${placed} of ${stretches} stretches`;
    return [element("span", [dot, own.session]), own.robot, count(own.keyframes), own.start ?? "", own.end ?? "", joined];
  }));
}

// Returns the means to mark some vertices, in the part that holds the first.
function showPaths({ parts, vertexSessions, keyframes, loops }, open) {
  const ways = parts.map(usableWay);
  if (!ways.length) {
    $("legend").append("No keyframe has a pose. Map with odometry, or give poses with bovw map edit --poses.");
    return null;
  }
  let [way] = ways, marked = [];
  const colour = (row) => sessionColour(vertexSessions[way.keys[row]]), stored = range(keyframes.vertex.length);
  const ends = (n) => [way.place(loops.query[n]), way.place(loops.match[n])].filter(Boolean);
  const shown = () => range(loops.id.length).filter((n) => ends(n).length);
  const chart = new Chart("paths", "The map's paths from above", 400, () => {
    chart.ground([way]);
    chart.way(way, colour);
    for (const [state, [, kind]] of Object.entries(STATES))
      chart.links(shown().filter((n) => loops.state[n] === state).map((n) => [ends(n)[0], ends(n).at(-1)]), COLOURS[kind]);
    chart.dots(keyframes.vertex.map(way.place).filter(Boolean), COLOURS.ink);
    chart.starts(way, colour);
  }, (distance) => {
    const spots = [...stored.map((n) => ["keyframe", n, way.place(keyframes.vertex[n])]), ...shown().map((n) => ["loop", n, ends(n)[0]])];
    const nearest = least(spots.filter(([, , spot]) => spot), ([, , spot]) => distance(spot));
    if (nearest) open(...nearest);
  });
  const name = ({ joined, keys }) => (joined ? "The map's frame" : `Not joined: session ${vertexSessions[keys[0]]}`);
  const turnTo = (n) => { way = ways[n]; chart.redraw(); chart.mark(marked.map(way.place)); };
  const press = toggles($("views"), ways.map(name), turnTo);
  const states = Object.entries(STATES).filter(([state]) => loops.state.includes(state));
  fillLegend("legend", [[COLOURS.ink, "keyframe"], ...states.map(([, [label, kind]]) => [COLOURS[kind], `loop ${label}`])]);
  $("legend").append("Lines have their session's colour, and a disc starts each stretch of odometry. Click a dot, or press ← and →.");
  return (vertices) => {
    marked = vertices;
    const holder = ways.findIndex((other) => other.place(vertices[0]));
    if (holder >= 0 && ways[holder] !== way) { press(holder); turnTo(holder); }
    chart.mark(marked.map(way.place));
  };
}

const named = (position, session) => `${position} of session ${session}`;

function showLoop(map, n, pictureAt) {
  const loop = rowOf(map.loops, n), [label, kind, meaning] = STATES[loop.state];
  const robot = (session) => map.facts.sessions.find((own) => String(own.session) === session)?.robot;
  const end = (side) => [`frame ${named(loop[`${side}_frame`], loop[`${side}_session`])}`, robot(loop[`${side}_session`])]
    .filter(Boolean).join(", by the robot ");
  const pose = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"].map((name) => +Number(loop[name]).toFixed(4));
  $("detail-title").replaceChildren(`Loop ${loop.id}: `, element("span", [label], { className: kind }));
  $("verdict").textContent = meaning;
  fillFacts("about", [
    ["Query", end("query")], ["Stamp", loop.query_stamp], ["Match", end("match")], ["Earlier stamp", loop.match_stamp],
    ["Confidence", loop.confidence], ["Inliers", loop.inliers], ["Pose", poseText({ ...loop, pose })],
  ]);
  [$("command-title").textContent, $("command").textContent] = ["To leave it out", `${map.edit} --reject-loop ${loop.id}`];
  const [query, match] = [loop.query, loop.match].map(pictureAt);
  $("pair-note").textContent = query && match ? "The query comes first. Click to enlarge."
    : query || match ? `This is the ${query ? "query" : "match"}; the page has no picture of the other end.` : "";
  return showPictures([query, match].filter(Boolean));
}

function showKeyframe(map, n, pictures) {
  const keyframe = rowOf(map.keyframes, n), { match, query } = map.loops;
  const part = map.parts.find(({ keys }) => keys.includes(keyframe.vertex));
  const loops = map.loops.id.filter((_, row) => [match[row], query[row]].includes(keyframe.vertex));
  $("detail-title").textContent = `Keyframe: frame ${named(keyframe.position, keyframe.session)}`;
  $("verdict").textContent = !part ? "It has no pose." : part.joined ? "" : "It is not joined to the map's frame.";
  fillFacts("about", [
    ["Stamp", keyframe.stamp], ["Robot", keyframe.robot], ["Camera", keyframe.camera], ["Frame id", keyframe.frame_id],
    ["Corners", count(keyframe.corners)],
    ["Loops", loops.length && element("span", loops.flatMap((id) => [element("a", [id], { href: `#loop=${id}` }), " "]))],
  ]);
  $("command-title").textContent = "To leave out its session";
  $("command").textContent = `${map.edit} --remove-session ${keyframe.session}`;
  const sampled = Object.keys(pictures).length < map.facts.pictures;
  $("pair-note").textContent = pictures[n] ? "Click to enlarge."
    : sampled ? "To keep this file small, only a sample of the keyframes has pictures." : "The map has no picture of it; store_pictures keeps them.";
  return showPictures(pictures[n] ? [pictures[n]] : []);
}

start(async () => {
  const [map, pictures] = await Promise.all(["map", "pictures"].map(unpack)), { loops, keyframes } = map;
  const rows = { loop: range(loops.id.length), keyframe: range(keyframes.vertex.length) };
  const byVertex = new Map(keyframes.vertex.map((vertex, n) => [vertex, n]));
  const addressOf = (kind, n) => `#${kind}=${kind === "loop" ? loops.id[n] : n}`;
  let [kind, chosen] = [rows.loop.length ? "loop" : "keyframe", 0];
  const { go, follow } = navigation((address) => {
    const asked = Object.keys(rows).find((name) => address.has(name)), text = address.get(asked);
    const found = asked && rows[asked].find((n) => addressOf(asked, n) === `#${asked}=${text}`);
    $("notice").textContent = asked && found === undefined ? `The map has no ${asked} ${text}.` : "";
    if (found !== undefined) [kind, chosen] = [asked, found];
    if (!rows[kind].length) return null;
    for (const name in lists) lists[name](name === kind ? chosen : null);
    mark?.(kind === "loop" ? [loops.query[chosen], loops.match[chosen]] : [keyframes.vertex[chosen]]);
    return kind === "loop" ? showLoop(map, chosen, (vertex) => pictures[byVertex.get(vertex)]) : showKeyframe(map, chosen, pictures);
  });
  const step = (by) => chosen + by in rows[kind] && go(addressOf(kind, chosen + by), true);
  [$("previous").onclick, $("next").onclick] = [() => step(-1), () => step(1)];
  stepByKeys(step);
  showSessions(map);
  const mark = showPaths(map, (...item) => go(addressOf(...item)));
  const byState = Object.entries(STATES).map(([state, [label]]) => [label, rows.loop.filter((n) => loops.state[n] === state)]);
  const bySession = [...Map.groupBy(rows.keyframe, (n) => `session ${keyframes.session[n]}`)];
  const small = (n) => (pictures[n] ? element("img", [], { src: `data:image/jpeg;base64,${pictures[n][0]}`, alt: "", height: 48 }) : "");
  const lists = {
    loop: pagedList($("loops"), [["All", rows.loop], ...byState.filter(([, own]) => own.length)],
      ["Id", "State", "Query frame", "Match frame", "Confidence", "Inliers", "Pose"], (n) => {
        const loop = rowOf(loops, n), [label, className] = STATES[loop.state];
        return [loop.id, element("span", [label], { className }), named(loop.query_frame, loop.query_session),
          named(loop.match_frame, loop.match_session), loop.confidence, loop.inliers, loop.pose_kind];
      }, (n) => addressOf("loop", n), go),
    keyframe: pagedList($("keyframes"), [["All", rows.keyframe], ...(bySession.length > 1 ? bySession : [])],
      ["Frame", "", "Stamp", "Robot", "Camera"], (n) => {
        const { position, session, stamp, robot, camera } = rowOf(keyframes, n);
        return [named(position, session), small(n), stamp, robot, camera];
      }, (n) => addressOf("keyframe", n), go),
  };
  await follow();
});
