"use strict";
// What both pages are made of. All text reaches them as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const PAGE = 12; // rows of a list
const SAMPLE = 1500; // items, which is more than a chart or a bar can show
const palette = getComputedStyle(document.documentElement);
const COLOURS = Object.fromEntries(["loop", "near", "false", "unscored", "refused", "line", "ink", "quiet"]
  .map((name) => [name, palette.getPropertyValue(`--${name}`).trim()]));
const numerals = new Intl.NumberFormat("en");
const count = (n) => numerals.format(n);
const counted = (n, noun, many = `${noun}s`) => `${count(n)} ${n === 1 ? noun : many}`;
const percent = (x) => `${(x < 1 ? Math.min(100 * x, 99.9) : 100).toFixed(1)}%`;
const range = (n) => Array.from({ length: n }, (_, index) => index);
const sample = (items) => items.filter((_, n) => n % Math.ceil(items.length / SAMPLE) === 0);
const rowOf = (table, n) => Object.fromEntries(Object.entries(table).map(([name, column]) => [name, column[n]]));

// The item with the least cost, or undefined.
function least(items, cost) {
  let best, lowest = Infinity;
  for (const item of items) {
    const value = cost(item);
    if (value < lowest) [best, lowest] = [item, value];
  }
  return best;
}

function unpack(slot) {
  const text = atob($(slot).textContent), bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fillTable(table, heading, rows) {
  const made = rows.map((cells) => element("tr", cells.map((cell) => element("td", [cell]))));
  const top = heading ? [element("tr", heading.map((name) => element("th", [name])))] : [];
  table.replaceChildren(...top, ...made);
  return made;
}

function fillTiles(id, tiles) {
  $(id).hidden = false;
  $(id).replaceChildren(...tiles.filter(Boolean).map(([value, name]) => element("div", [element("b", [value]), name])));
}

// Names and values; one without a value is left out.
function fillFacts(id, facts) {
  $(id).replaceChildren(...facts.flatMap(([name, value]) => (value ? [element("dt", [name]), element("dd", [value])] : [])));
}

function fillLegend(id, entries) {
  $(id).replaceChildren(...entries.flatMap(([colour, name]) => {
    const dot = element("b", ["● "]);
    dot.style.color = colour;
    return [element("span", [dot, name]), " "];
  }));
}

// Buttons of which one is pressed. Returns the means to press one without `onPress`.
function toggles(box, labels, onPress) {
  const show = (pressed) => buttons.forEach((button, n) => button.setAttribute("aria-pressed", n === pressed));
  const buttons = labels.map((label, n) => element("button", [label], { onclick: () => { show(n); onPress(n); } }));
  box.replaceChildren(...buttons);
  show(0);
  return show;
}

// A bar filled between two parts of its length, and perhaps with a tick.
function scale([from, to], colour, tick) {
  const filled = element("div"), ticks = tick === undefined ? [] : [element("div", [], { className: "tick" })];
  Object.assign(filled.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%`, background: colour });
  if (ticks.length) ticks[0].style.left = `${100 * tick}%`;
  return element("div", [filled, ...ticks], { className: "scale" });
}

function poseText({ pose, pose_kind: kind, pose_frame: between }) {
  if (!pose) return kind;
  const turn = 360 / Math.PI * Math.atan2(Math.hypot(...pose.slice(3, 6)), pose[6]), shift = pose.slice(0, 3);
  const moved = { metric: `moved by (${shift.join(", ")}) m and `, direction: `moved towards (${shift.join(", ")}) and ` }[kind] ?? "";
  return `${kind}: the ${between} has ${moved}turned by ${turn.toFixed(1)}°, quaternion (${pose.slice(3).join(", ")})`;
}

async function picture(base64, type = "jpeg") {
  const image = Object.assign(new Image(), { src: `data:image/${type};base64,${base64}` });
  await image.decode();
  return image;
}

// One or two pictures, each a JPEG and the width in which `lines` has its x and y.
let picturesAsked = 0;
async function showPictures(held, lines = []) {
  const asked = ++picturesAsked;
  $("enlarge").hidden = !held.length;
  await null; // so that of several choices in quick succession only the last is decoded
  if (!held.length || asked !== picturesAsked) return;
  const images = await Promise.all(held.map(([jpeg]) => picture(jpeg)));
  if (asked !== picturesAsked) return;
  const draw = (canvas, stacked) => {
    const [side, gap] = [800, 8], heights = images.map((image) => side * image.height / image.width);
    const corner = (n) => (stacked ? [0, n * (heights[0] + gap)] : [n * (side + gap), 0]), last = images.length - 1;
    canvas.width = corner(last)[0] + side;
    canvas.height = stacked ? corner(last)[1] + heights[last] : Math.max(...heights);
    const pen = canvas.getContext("2d");
    images.forEach((image, n) => pen.drawImage(image, ...corner(n), side, heights[n]));
    Object.assign(pen, { strokeStyle: "#20ff70c0", fillStyle: "#ffe600", lineWidth: 2 });
    for (let n = 0; n < lines.length; n += 4) {
      const ends = held.map(([, width], end) => corner(end).map((at, axis) => at + lines[n + 2 * end + axis] * side / width));
      pen.beginPath();
      for (const end of ends) pen.lineTo(...end);
      pen.stroke();
      for (const [x, y] of ends) pen.fillRect(x - 3, y - 3, 6, 6);
    }
  };
  const flat = images[0].width > 2 * images[0].height;
  draw($("pair"), flat);
  $("enlarge").onclick = () => { draw($("large"), flat || innerHeight > innerWidth); $("enlarged").showModal(); };
}

// What is chosen stands in the address. `show` takes its parameters and draws it.
function navigation(show) {
  const follow = () => show(new URLSearchParams(location.hash.slice(1)));
  const reveal = () => {
    const { top } = $("detail").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) $("detail").scrollIntoView();
  };
  addEventListener("hashchange", () => { follow(); reveal(); });
  // A step replaces the last entry of the browser's history.
  const go = (address, step = false) => {
    if (address !== location.hash) history[step ? "replaceState" : "pushState"](null, "", address);
    follow();
    if (!step) reveal();
  };
  return { go, follow };
}

// The arrow keys step through whatever the page lists, unless the user is typing.
function stepByKeys(step) {
  addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    step(by);
  });
}

// A list in pages. A filter is a name and its items; the first of an item's cells links to it.
function pagedList(box, filters, heading, cellsOf, addressOf, go) {
  let [filter, first, chosen] = [0, 0, null];
  const [buttons, table, where] = [element("p", [], { className: "controls" }), element("table"), element("span", [], { className: "quiet" })];
  const turn = (label, by) => element("button", [label], { onclick: () => { first += by; draw(); } });
  const [earlier, later] = [turn("Earlier", -PAGE), turn("Later", PAGE)];
  const labels = filters.map(([name, items]) => `${name} (${count(items.length)})`);
  const press = toggles(buttons, labels, (n) => { [filter, first] = [n, 0]; draw(); });
  box.append(buttons, element("div", [table], { className: "scrolls" }), element("p", [earlier, " ", later, " ", where]));
  function draw() {
    const items = filters[filter][1], shown = items.slice(first, first + PAGE), focused = table.contains(document.activeElement);
    const rows = fillTable(table, heading, shown.map((item) => {
      const [name, ...rest] = cellsOf(item);
      return [element("a", [name], { href: addressOf(item) }), ...rest];
    }));
    rows.forEach((row, n) => {
      row.onclick = (click) => { click.preventDefault(); go(addressOf(shown[n])); };
      row.classList.toggle("chosen", shown[n] === chosen);
    });
    if (focused) table.querySelector(".chosen a")?.focus({ preventScroll: true });
    where.textContent = items.length ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(items.length)}` : "none";
    [earlier.disabled, later.disabled] = [first === 0, first + PAGE >= items.length];
  }
  draw();
  return (item) => {
    chosen = item;
    const holder = [filter, ...filters.keys()].find((n) => filters[n][1].includes(item));
    if (holder !== undefined) {
      press(filter = holder);
      first = Math.floor(filters[filter][1].indexOf(item) / PAGE) * PAGE;
    }
    draw();
  };
}

async function start(main) {
  await main();
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  document.body.dataset.ready = "true";
}
