// Charts, drawn anew at the size that the page gives them.
const SESSION_COLOURS = ["#3a68bd", "#8a5a2b", "#1798a8", "#9a3fb0", "#77801a", "#39424e"];
const sessionColour = (session) => SESSION_COLOURS[session % SESSION_COLOURS.length];

function ticks(a, b, most, whole) {
  const span = Math.abs(b - a), unit = 10 ** Math.floor(Math.log10(span / most));
  const step = Math.max(unit * [1, 2, 5, 10].find((k) => span / (unit * k) <= most), whole ? 1 : 0);
  const first = Math.ceil(Math.min(a, b) / step);
  return range(most + 1).map((n) => +((first + n) * step).toPrecision(10) + 0).filter((value) => value <= Math.max(a, b));
}

class Chart {
  // `draw` is given the chart, and calls `axes` first. `onClick` is given a measure of distance.
  constructor(id, label, height, draw, onClick) {
    [this.box, this.canvas, this.draw, this.marked] = [$(id), element("canvas"), draw, []];
    this.box.className = "chart";
    this.box.style.height = `${height}px`;
    this.box.setAttribute("role", "img");
    this.box.setAttribute("aria-label", label);
    this.box.append(this.canvas);
    if (onClick) {
      this.box.tabIndex = 0;
      this.canvas.onclick = ({ offsetX, offsetY }) => onClick((point, across = 1, down = 1) => {
        const [x, y] = this.at(point);
        return Math.hypot(across * (x - offsetX), down * (y - offsetY));
      });
    }
    new ResizeObserver(() => this.redraw()).observe(this.box);
  }

  redraw() {
    const { canvas, box } = this;
    [canvas.width, canvas.height] = [box.clientWidth * devicePixelRatio, box.clientHeight * devicePixelRatio];
    [this.left, this.top, this.width, this.height] = [58, 8, box.clientWidth - 76, box.clientHeight - 44];
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.draw(this);
    this.mark(this.marked);
  }

  // Each is a name, the values at the left or bottom and at the other end, and if they are whole.
  axes([xName, x0, x1, xWhole], [yName, y0, y1, yWhole]) {
    const { pen, left, top, width, height } = this, bottom = top + height;
    this.at = ([x, y]) => [left + width * (x - x0) / (x1 - x0), bottom - height * (y - y0) / (y1 - y0)];
    Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: COLOURS.quiet, strokeStyle: "#c5cbd4", textAlign: "right" });
    pen.strokeRect(left, top, width, height);
    for (const y of ticks(y0, y1, Math.ceil(height / 40), yWhole)) pen.fillText(count(y), left - 5, this.at([x0, y])[1] + 4);
    pen.textAlign = "center";
    for (const x of ticks(x0, x1, Math.ceil(width / 60), xWhole)) pen.fillText(count(x), this.at([x, y0])[0], bottom + 16);
    pen.fillText(xName, left + width / 2, bottom + 32);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(yName, -top - height / 2, 10);
    pen.restore();
  }

  line(points, colour, width = 1.5, dashes = []) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "bevel" });
    pen.setLineDash(dashes);
    pen.beginPath();
    let last = [NaN, NaN];
    points.forEach((point, n) => {
      const at = this.at(point), close = Math.abs(at[0] - last[0]) + Math.abs(at[1] - last[1]) < 1;
      if (!close || n === points.length - 1) pen.lineTo(...(last = at));
    });
    pen.stroke();
  }

  dots(points, colour, half = 2) {
    const covered = new Set();
    this.pen.fillStyle = colour;
    for (const point of points) {
      const [x, y] = this.at(point), cell = (x >> 1) * 4096 + (y >> 1);
      if (!covered.has(cell)) this.pen.fillRect(x - half, y - half, 2 * half, 2 * half);
      covered.add(cell);
    }
  }

  // Pairs of points, each with a dot at its first.
  links(pairs, colour) {
    for (const pair of sample(pairs)) this.line(pair, colour, 1);
    this.dots(pairs.map(([from]) => from), colour);
  }

  // Rings around what is chosen.
  mark(points) {
    this.marked = points.filter(Boolean);
    if (!this.at) return;
    this.box.querySelectorAll(".mark").forEach((ring) => ring.remove());
    this.marked.forEach((point, n) => {
      const [x, y] = this.at(point), ring = element("div", [], { className: "mark" });
      Object.assign(ring.style, { left: `${x}px`, top: `${y}px`, borderStyle: n ? "dotted" : "solid" });
      this.box.append(ring);
    });
  }

  // Axes of one scale that hold all these ways.
  ground(ways) {
    const bounds = ["x", "y"].map((axis) => ways.flatMap((way) => way[axis])
      .reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]));
    const sides = [this.width, this.height];
    const reach = 0.58 * Math.max(...bounds.map(([low, high], n) => Math.max(high - low, 0.1) / sides[n]));
    this.axes(...bounds.map(([low, high], n) =>
      [`${ways[0].axes[n]} (m)`, (low + high) / 2 - reach * sides[n], (low + high) / 2 + reach * sides[n]]));
  }

  // Each piece as a line of its own, in the colour that `colourOf` gives its first row.
  way(way, colourOf, width = 2, dashes = []) {
    way.starts.forEach((first, n) => {
      const rows = range((way.starts[n + 1] ?? way.keys.length) - first);
      this.line(rows.map((row) => way.point(first + row)), colourOf(first), width, dashes);
    });
  }

  // A disc where each piece begins, and the word at the first.
  starts(way, colourOf) {
    const { pen } = this;
    pen.setLineDash([]);
    way.starts.forEach((first, n) => {
      const [x, y] = this.at(way.point(first));
      Object.assign(pen, { fillStyle: colourOf(first), strokeStyle: "white", lineWidth: 3, font: "bold 12px system-ui, sans-serif" });
      pen.beginPath();
      pen.arc(x, y, 5, 0, 2 * Math.PI);
      pen.stroke();
      pen.fill();
      if (n === 0) { pen.strokeText("start", x, y - 10); pen.fillText("start", x, y - 10); }
    });
  }
}

// Adds to a way's columns the means to look up a point, by row or by key. Null if it is empty.
function usableWay(way) {
  if (!way?.keys.length) return null;
  const rows = new Map(way.keys.map((key, row) => [key, row])), point = (row) => [way.x[row], way.y[row]];
  return { ...way, point, place: (key) => (key !== null && rows.has(key) ? point(rows.get(key)) : undefined) };
}
