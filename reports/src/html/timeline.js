// Draws the timeline on one canvas. Times are microseconds. Text from the history is only ever
// painted or set as textContent.

/**
 * @typedef {[number, number, string, string, number]} Span start, end, label, detail, colour
 * @typedef {{name: string, kind: string, spans: Span[]}} Lane
 * @typedef {{bucket: number, ok: number[], other: number[], p50: number[], p99: number[]}} Series
 * @typedef {[number, number, number, number, number, number, number, number, number, number, number, string]} Packed
 * @typedef {{timed: boolean, end: number, names: string[], ops: Packed[], lanes: Lane[], series: Series | null}} Data
 * @typedef {(typeof ops)[number]} Op
 * @typedef {{name: string, height: number, top: number, draw: (top: number) => void, describe: (time: number) => string | Op | undefined}} Row
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const data = /** @type {Data} */ (JSON.parse(element("data").textContent ?? ""));
const canvas = /** @type {HTMLCanvasElement} */ (element("canvas"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
const GUTTER = 130;
const OUTCOMES = ["ok", "failed", "unknown"];
const FIELDS = /** @type {const} */ (["key", "f", "outcome", "node"]);

const ops = data.ops.map(([index, process, row, start, length, outcome, f, key, node, error, point, summary]) => ({
  index, process, row, start, summary,
  end: start + length,
  point: point < 0 ? null : start + point,
  outcome: OUTCOMES[outcome],
  f: data.names[f], key: data.names[key], node: data.names[node], error: data.names[error],
}));
/** @param {string} field */
const filter = (field) => /** @type {HTMLSelectElement} */ (element(`filter-${field}`));

const view = { from: 0, to: data.end, width: 0 };
let matching = ops;
/** @type {Op[][]} */
let visibleByRow = [];
/** @type {Op | undefined} */
let selected;
let marked = new Set();
let pinned = element("details").textContent ?? "";
/** @type {Record<string, string>} */
let colours = {};

/** @param {number} time */
const x = (time) => GUTTER + ((time - view.from) / (view.to - view.from)) * (view.width - GUTTER);
/** @param {number} left */
const timeAt = (left) => view.from + ((left - GUTTER) / (view.width - GUTTER)) * (view.to - view.from);
/** @param {number} time */
const clock = (time, digits = 4) => (data.timed ? `${(time / 1e6).toFixed(digits)} s` : `event ${Math.round(time)}`);

/** @param {string} words @param {number} left @param {number} top @param {string} colour */
function write(words, left, top, colour) {
  pen.fillStyle = colours[colour];
  pen.fillText(words, left, top);
}

/** Left edge and width of an interval, cut to the view. @param {number} start @param {number} end */
function extent(start, end) {
  const left = Math.max(x(start), GUTTER - 2);
  return [left, Math.max(Math.min(x(end), view.width + 2) - left, 1.5)];
}

/** @param {Lane} lane @returns {Row} */
function laneRow({ name, kind, spans }) {
  return {
    name, height: 15, top: 0,
    draw(top) {
      for (const [start, end, label, , colour] of spans.filter((span) => span[1] >= view.from && span[0] <= view.to)) {
        const [left, width] = extent(start, end);
        if (kind === "anomaly") {
          write("✗", left + width / 2 - 4, top + 8, "bad");
          continue;
        }
        pen.fillStyle = colours[kind === "state" ? `c${colour % 6}` : width < 4 ? "faint" : "c1"];
        pen.fillRect(left, top + 1, Math.max(width - 1, 1.5), 13);
        const fits = Math.floor((width - 4) / 6.2);
        if (fits >= Math.min(label.length, 6)) write(label.length > fits ? `${label.slice(0, fits - 1)}…` : label, left + 3, top + 8, "text");
      }
    },
    describe(time) {
      const slack = (3 * (view.to - view.from)) / view.width;
      const span = spans.find(([start, end]) => start - slack <= time && time <= end + slack);
      return span && `${span[3]} · ${clock(span[0])} to ${clock(span[1])}`;
    },
  };
}

/** @param {string} name @param {[string, number[]][]} lines @param {number} bucket @param {string} unit @returns {Row} */
function chartRow(name, lines, bucket, unit) {
  const highest = Math.max(1, ...lines.flatMap(([, values]) => values));
  const scale = unit === "ms" ? (/** @type {number} */ value) => Math.log1p(value * 10) : Number;
  return {
    name, height: 58, top: 0,
    draw(top) {
      lines.forEach(([, values], line) => {
        pen.strokeStyle = colours[line ? "bad" : "ok"];
        pen.setLineDash(line ? [3, 2] : []);
        pen.beginPath();
        values.forEach((value, at) => {
          const level = top + 54 - (40 * scale(value)) / scale(highest);
          pen[unit === "ms" && !(value && values[at - 1]) ? "moveTo" : "lineTo"](x(at * bucket), level);
          if (value || unit !== "ms") pen.lineTo(x((at + 1) * bucket), level);
        });
        pen.stroke();
      });
      pen.setLineDash([]);
      write(`${lines[0][0]} (solid), ${lines[1][0]} (dashed); top is ${Math.round(highest)} ${unit}${unit === "ms" ? ", log scale" : ""}`, GUTTER + 4, top + 8, "faint");
    },
    describe: (time) => `${clock(time, 2)}: ${lines.map(([label, values]) => `${label} ${values[Math.floor(time / bucket)] ?? 0} ${unit}`).join(", ")}`,
  };
}

/** @param {Op} op @param {number} top */
function drawOp(op, top) {
  const [left, width] = extent(op.start, op.end);
  pen.fillStyle = pen.strokeStyle = colours[marked.has(op.index) ? "bad" : op.outcome];
  if (op.outcome === "unknown") pen.strokeRect(left, top + 2.5, width, 9);
  else if (op.outcome === "failed") pen.fillRect(left, top + 5.5, width, 3);
  else pen.fillRect(left, top + 1, width, 12);
  if (op.outcome === "ok" && width > 60) write(op.summary.slice(0, Math.floor(width / 6.5)), left + 3, top + 7.5, "card");
  if (op === selected || marked.has(op.index)) {
    pen.strokeStyle = colours.text;
    pen.strokeRect(left - 2, top - 0.5, width + 4, 15);
    if (left + width + 70 > view.width) write(`#${op.index}`, left - 56, top + 7.5, "text");
    else write(`#${op.index}`, left + width + 5, top + 7.5, "text");
  }
  if (filter("key").value && op.point !== null && width > 5) write("◆", x(op.point) - 4, top + 7.5, "text");
}

/** @param {number} row @returns {Row} */
function clientRow(row) {
  return {
    name: `client ${row}`, height: 14, top: 0,
    draw(top) {
      // Many operations share a pixel when zoomed out, and one of them is enough to paint it.
      let painted = -Infinity;
      for (const op of visibleByRow[row] ?? []) {
        if (op.outcome !== "ok" || x(op.end) > painted + 1 || op === selected || marked.has(op.index)) {
          drawOp(op, top);
          painted = x(op.end);
        }
      }
    },
    describe(time) {
      const distance = (/** @type {Op} */ op) => Math.max(op.start - time, time - op.end, 0);
      const near = (visibleByRow[row] ?? []).filter((op) => distance(op) <= (4 * (view.to - view.from)) / view.width);
      return near.sort((one, other) => distance(one) - distance(other))[0];
    },
  };
}

const { series } = data;
const rows = [
  ...data.lanes.filter((lane) => lane.kind !== "state").map(laneRow),
  ...(series ? [chartRow("throughput", [["succeeded", series.ok], ["did not", series.other]], series.bucket, "a second")] : []),
  ...(series ? [chartRow("latency", [["p50", series.p50], ["p99", series.p99]], series.bucket, "ms")] : []),
  ...data.lanes.filter((lane) => lane.kind === "state").slice(0, 120).map(laneRow),
  ...Array.from({ length: Math.min(ops.reduce((most, op) => Math.max(most, op.row + 1), 0), 1000) }, (_, row) => clientRow(row)),
];
const height = rows.reduce((top, row) => (row.top = top) + row.height, 20) + 20;

function drawAxis() {
  const rough = (view.to - view.from) / 8;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough) ?? power);
  for (let time = Math.ceil(view.from / step) * step; time <= view.to; time += step) {
    pen.fillStyle = colours.grid;
    pen.fillRect(x(time), 16, 1, height - 32);
    for (const top of [8, height - 8]) write(clock(time, Math.max(0, 6 - Math.floor(Math.log10(step)))), x(time) + 2, top, "faint");
  }
}

function draw() {
  const style = getComputedStyle(canvas);
  const names = ["card", "text", "faint", "grid", "band", "bad", ...OUTCOMES, "c0", "c1", "c2", "c3", "c4", "c5"];
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  view.width = canvas.clientWidth;
  [canvas.width, canvas.height] = [view.width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  [pen.font, pen.textBaseline] = ["11px system-ui, sans-serif", "middle"];
  const visible = matching.filter((op) => op.end >= view.from && op.start <= view.to);
  visibleByRow = [];
  for (const op of visible) (visibleByRow[op.row] ??= []).push(op);

  pen.fillStyle = colours.band;
  for (const [start, end] of data.lanes.filter((lane) => lane.kind === "fault").flatMap((lane) => lane.spans)) {
    const [left, width] = extent(start, end);
    if (end >= view.from) pen.fillRect(left, 18, width, height - 36);
  }
  drawAxis();
  for (const row of rows) row.draw(row.top);
  pen.clearRect(0, 0, GUTTER - 2, height);
  for (const row of rows) write(row.name, 0, row.top + row.height / 2, "faint");
  element("shown").textContent = `${visible.length.toLocaleString("en")} operations from ${clock(view.from)} to ${clock(view.to)}`;
}

/** @param {number} from @param {number} span */
function show(from, span) {
  const length = Math.min(Math.max(span, data.timed ? 50 : 8), Math.max(data.end, 1));
  view.from = Math.min(Math.max(from, 0), Math.max(data.end - length, 0));
  view.to = view.from + length;
  draw();
}

/** @param {number} factor */
function zoom(factor, centre = selected && selected.end >= view.from && selected.start <= view.to ? selected.start : (view.from + view.to) / 2) {
  show(centre - (centre - view.from) * factor, (view.to - view.from) * factor);
}

/** @param {string | Op | undefined} thing */
function words(thing) {
  if (typeof thing !== "object") return thing;
  const took = data.timed ? `${((thing.end - thing.start) / 1000).toFixed(2)} ms` : `to ${clock(thing.end)}`;
  const parts = [`#${thing.index} ${thing.summary}`, thing.key && `key ${thing.key}`, thing.outcome, `process ${thing.process}`];
  return [...parts, thing.node && `node ${thing.node}`, clock(thing.start), took, thing.error].filter(Boolean).join(" · ");
}

/** @param {string | Op | undefined} thing */
function select(thing) {
  selected = typeof thing === "object" ? thing : undefined;
  element("details").textContent = pinned = words(thing) ?? pinned;
  draw();
}

/** @param {number} direction */
function step(direction) {
  const at = selected ? matching.indexOf(selected) : -1;
  const op = at < 0 ? matching.find((first) => first.end >= view.from) : matching[at + direction];
  if (op && (op.start > view.to || op.end < view.from)) show(op.start - (view.to - view.from) / 2, view.to - view.from);
  if (op) select(op);
}

function applyFilters() {
  const chosen = FIELDS.map((field) => /** @type {const} */ ([field, filter(field).value])).filter(([, value]) => value);
  matching = ops.filter((op) => chosen.every(([field, value]) => op[field] === value));
  draw();
}

function reset() {
  for (const field of FIELDS) filter(field).value = "";
  marked = new Set();
  applyFilters();
  show(0, data.end);
}

/** @param {MouseEvent} event */
const under = (event) => rows.find((row) => row.top <= event.offsetY && event.offsetY < row.top + row.height)?.describe(timeAt(event.offsetX));

for (const field of FIELDS) {
  const values = [...new Set(ops.map((op) => op[field]))].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of values) filter(field).add(new Option(value, value));
  filter(field).addEventListener("change", applyFilters);
}
element("zoom-in").addEventListener("click", () => zoom(1 / 3));
element("zoom-out").addEventListener("click", () => zoom(3));
element("reset").addEventListener("click", reset);

let dragged = 0;
canvas.addEventListener("pointerdown", () => (dragged = 0));
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) {
    dragged += Math.abs(event.movementX);
    show(timeAt(GUTTER - event.movementX), view.to - view.from);
  } else element("details").textContent = words(under(event)) ?? pinned;
});
canvas.addEventListener("pointerleave", () => (element("details").textContent = pinned));
canvas.addEventListener("click", (event) => dragged < 4 && select(under(event)));
canvas.addEventListener("dblclick", (event) => zoom(1 / 4, timeAt(event.offsetX)));
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(event.deltaY > 0 ? 1.4 : 1 / 1.4, timeAt(event.offsetX));
}, { passive: false });
canvas.addEventListener("keydown", (event) => {
  const span = view.to - view.from;
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), Home: reset,
    ArrowLeft: () => show(view.from - span / 5, span), ArrowRight: () => show(view.from + span / 5, span),
    n: () => step(1), p: () => step(-1),
  };
  const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[event.key];
  if (action) event.preventDefault();
  action?.();
});

for (const link of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("a.jump"))) {
  link.addEventListener("click", (event) => {
    const { from, to, key = "", ops: indexes = "", culprit } = link.dataset;
    event.preventDefault();
    reset();
    filter("key").value = key;
    marked = new Set(indexes.split(" ").filter(Boolean).map(Number));
    applyFilters();
    const span = Number(to) - Number(from);
    show(Number(from) - span / 4, span * 1.5);
    select(ops.find((op) => String(op.index) === culprit));
    canvas.focus({ preventScroll: true });
    element("timeline").scrollIntoView();
  });
}
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
