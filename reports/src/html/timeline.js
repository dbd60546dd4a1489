// Draws the timeline on one canvas. Times are microseconds. Text from the history is only ever
// painted or set as textContent.

/**
 * @typedef {[number, number, string, string, number, string | null]} Span start, end, label, detail, colour, link
 * @typedef {{name: string, kind: string, spans: Span[]}} Lane
 * @typedef {(number | null)[]} Values
 * @typedef {{bucket: number, ok: number[], other: number[], p50: Values, p99: Values}} Series
 * @typedef {[number, number, number, number, number, number, number[], number, number, number, number, string]} Packed
 * @typedef {{timed: boolean, start: number, end: number, names: string[], ops: Packed[], lanes: Lane[], series: Series | null}} Data
 * @typedef {(typeof ops)[number]} Op
 * @typedef {{name: string, height: number, top: number, draw: (top: number) => void, describe: (time: number) => Thing, link?: (time: number) => string | null | undefined}} Row
 * @typedef {string | Op | undefined} Thing
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const data = /** @type {Data} */ (JSON.parse(element("data").textContent ?? ""));
const canvas = /** @type {HTMLCanvasElement} */ (element("canvas"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
const GUTTER = canvas.clientWidth < 500 ? 92 : 130;
const MOST_STATE_LANES = 120;
const MOST_CLIENT_ROWS = 1000;
const VIEW = "#timeline?";
const OUTCOMES = ["ok", "failed", "unknown"];
const FIELDS = /** @type {const} */ (["key", "f", "outcome", "node", "client"]);

/** @type {Map<string, string>} */
const lastWords = new Map();
const ops = data.ops.map(([index, client, start, length, outcome, f, keys, node, error, point, shared, rest]) => {
  const like = `${keys[0]} ${f}`;
  const whole = (lastWords.get(like) ?? "").slice(0, shared) + rest;
  lastWords.set(like, whole);
  return {
    index, start, whole,
    client: String(client),
    end: start + length,
    point: point < 0 ? null : start + point,
    outcome: OUTCOMES[outcome],
    f: data.names[f], key: keys.map((key) => data.names[key]), node: data.names[node], error: data.names[error],
  };
});
/** @param {string} field */
const filter = (field) => /** @type {HTMLSelectElement} */ (element(`filter-${field}`));

const view = { from: 0, to: data.end, width: 0 };
let matching = ops;
/** @type {Map<string, Op[]>} */
let visibleByClient = new Map();
/** @type {Row[]} */
let rows = [];
let height = 0;
/** @type {Op | undefined} */
let selected;
/** @type {Set<number>} */
let marked = new Set();
const HINT = element("details").textContent ?? "";
let pinned = HINT;
/** @type {Record<string, string>} */
let colours = {};

/** @param {number} time */
const x = (time) => GUTTER + ((time - view.from) / (view.to - view.from)) * (view.width - GUTTER);
/** @param {number} left */
const timeAt = (left) => view.from + ((left - GUTTER) / (view.width - GUTTER)) * (view.to - view.from);
/** @param {number} time */
const clock = (time, digits = 4) => (data.timed ? `${(time / 1e6).toFixed(digits)} s` : `event ${Math.round(time)}`);
/** To three significant digits. @param {number} value */
const rounded = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Leaves out the middle, and never half a number: appends differ at the end. @param {string} text @param {number} most */
function brief(text, most) {
  if (text.length <= most) return text;
  const start = text.slice(0, Math.ceil(most / 3)).replace(/\w+$/, "");
  return `${start}…${text.slice(start.length + 2 - most).replace(/^\w+/, "")}`;
}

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
  /** @param {number} time */
  const spanAt = (time) => {
    const distance = (/** @type {Span} */ [start, end]) => Math.max(start - time, time - end, 0);
    const slack = ((kind === "anomaly" ? 10 : 3) * (view.to - view.from)) / view.width;
    return spans.filter((span) => distance(span) <= slack).sort((one, other) => distance(one) - distance(other)).at(0);
  };
  return {
    name, height: 15, top: 0,
    link: (time) => spanAt(time)?.[5],
    draw(top) {
      // Marks that would run into each other are painted once.
      const crossed = new Set();
      for (const [start, end, label, , colour] of spans.filter((span) => span[1] >= view.from && span[0] <= view.to)) {
        const [left, width] = extent(start, end);
        if (kind === "anomaly") {
          const place = Math.round((left + width / 2) / 9);
          if (!crossed.has(place)) write("✗", left + width / 2 - 4, top + 8, "bad");
          crossed.add(place);
          continue;
        }
        pen.fillStyle = colours[kind === "state" ? `c${colour % 6}` : width < 4 ? "faint" : "c1"];
        pen.fillRect(left, top + 1, Math.max(width - 1, 1.5), 13);
        const fits = Math.floor((width - 4) / 6.2);
        if (fits >= Math.min(label.length, 6)) write(label.length > fits ? `${label.slice(0, fits - 1)}…` : label, left + 3, top + 8, "text");
      }
    },
    describe(time) {
      const span = spanAt(time);
      return span && `${span[3]} · ${clock(span[0])} to ${clock(span[1])}`;
    },
  };
}

/** @param {string} name @param {[string, Values][]} lines @param {number} bucket @param {string} unit @returns {Row} */
function chartRow(name, lines, bucket, unit) {
  const highest = Math.max(1, ...lines.flatMap(([, values]) => values.map(Number)));
  const scale = unit === "ms" ? (/** @type {number} */ value) => Math.log1p(value * 10) : Number;
  return {
    name, height: 58, top: 0,
    draw(top) {
      lines.forEach(([, values], line) => {
        pen.strokeStyle = colours[line ? "bad" : "ok"];
        pen.setLineDash(line ? [3, 2] : []);
        pen.beginPath();
        values.forEach((value, at) => {
          if (value === null) return;
          const level = top + 54 - (40 * scale(value)) / scale(highest);
          pen[values[at - 1] === null ? "moveTo" : "lineTo"](x(at * bucket), level);
          pen.lineTo(x((at + 1) * bucket), level);
        });
        pen.stroke();
      });
      pen.setLineDash([]);
      write(`${lines[0][0]} (solid), ${lines[1][0]} (dashed); top is ${rounded(highest)} ${unit}${unit === "ms" ? ", log scale" : ""}`, GUTTER + 4, top + 8, "faint");
    },
    describe(time) {
      const at = Math.floor(time / bucket);
      const figures = lines.map(([label, values]) => `${label} ${rounded(values[at] ?? 0)} ${unit}`);
      return `${clock(time, 2)}: ${typeof lines[0][1][at] === "number" ? figures.join(", ") : "no operation was ok"}`;
    },
  };
}

/** @param {Op} op @param {number} top */
function drawOp(op, top) {
  const [left, natural] = extent(op.start, op.end);
  const width = marked.has(op.index) ? Math.max(natural, 6) : natural;
  pen.fillStyle = pen.strokeStyle = colours[marked.has(op.index) ? "bad" : op.outcome];
  if (op.outcome === "unknown") pen.strokeRect(left, top + 2.5, width, 9);
  else if (op.outcome === "failed") pen.fillRect(left, top + 5.5, width, 3);
  else pen.fillRect(left, top + 1, width, 12);
  if (op.outcome === "ok" && width > 60) write(brief(op.whole, Math.floor(width / 6.5)), left + 3, top + 7.5, "card");
  if (op === selected || marked.has(op.index)) {
    pen.strokeStyle = colours.text;
    pen.strokeRect(left - 2, top - 0.5, width + 4, 15);
  }
  if (filter("key").value && op.point !== null && width > 5) write("◆", x(op.point) - 4, top + 7.5, "text");
}

/** Names the operations of one row, each where no other name stands. One out of view gets an arrow. @param {Op[]} named @param {number} top */
function tag(named, top) {
  /** @type {[number, number][]} */
  const taken = [];
  for (const op of named) {
    const words = op.end < view.from ? `◀ #${op.index}` : op.start > view.to ? `#${op.index} ▶` : `#${op.index}`;
    const width = pen.measureText(words).width + 4;
    const after = Math.max(x(op.end) + 9, GUTTER);
    const way = after + width > view.width ? -1 : 1;
    let left = way > 0 ? after : Math.max(Math.min(x(op.start) - 3, view.width) - width, GUTTER);
    const overlaps = (/** @type {[number, number]} */ [from, to]) => left < to && from < left + width;
    for (let other = taken.find(overlaps); other; other = taken.find(overlaps)) left = way > 0 ? other[1] + 1 : other[0] - width - 1;
    taken.push([left, left + width]);
    pen.clearRect(left, top + 1, width, 12);
    write(words, left + 2, top + 7.5, words.startsWith("#") && !words.endsWith("▶") ? "text" : "bad");
  }
}

/** @param {string} client @returns {Row} */
function clientRow(client) {
  const markedOps = marked.size ? matching.filter((op) => marked.has(op.index) && op.client === client) : [];
  return {
    name: `client ${client}`, height: 14, top: 0,
    draw(top) {
      // Many operations share a pixel when zoomed out, and one of them is enough to paint it.
      let painted = -Infinity;
      const visible = visibleByClient.get(client) ?? [];
      for (const op of visible) {
        if (op.outcome !== "ok" || x(op.end) > painted + 1) {
          drawOp(op, top);
          painted = x(op.end);
        }
      }
      for (const op of visible) if (op === selected || marked.has(op.index)) drawOp(op, top);
      tag([...new Set([...markedOps, ...visible.filter((op) => op === selected)])], top);
    },
    describe(time) {
      const distance = (/** @type {Op} */ op) => Math.max(op.start - time, time - op.end, 0);
      const near = (visibleByClient.get(client) ?? []).filter((op) => distance(op) <= (4 * (view.to - view.from)) / view.width);
      return near.sort((one, other) => distance(one) - distance(other))[0];
    },
  };
}

/** The first so many rows, and one that says how many are left out. @param {Row[]} all @param {number} most @returns {Row[]} */
function firstRows(all, most) {
  if (all.length <= most) return all;
  const draw = (/** @type {number} */ top) => write(`${all.length - most} more rows are left out`, GUTTER + 4, top + 8, "faint");
  return [...all.slice(0, most), { name: "…", height: 15, top: 0, draw, describe: () => undefined }];
}

const { series } = data;
const laneRows = [
  ...data.lanes.filter((lane) => lane.kind !== "state").map(laneRow),
  ...(series ? [chartRow("throughput", [["ok", series.ok], ["failed or unknown", series.other]], series.bucket, "a second")] : []),
  ...(series?.p50.length ? [chartRow("latency", [["p50", series.p50], ["p99", series.p99]], series.bucket, "ms")] : []),
  ...firstRows(data.lanes.filter((lane) => lane.kind === "state").map(laneRow), MOST_STATE_LANES),
];

/** Only the clients that have a matching operation get a row. */
function applyFilters() {
  const chosen = FIELDS.map((field) => /** @type {const} */ ([field, filter(field).value])).filter(([, value]) => value);
  matching = ops.filter((op) => chosen.every(([field, value]) => (field === "key" ? op.key.includes(value) : op[field] === value)));
  const clients = [...new Set(matching.map((op) => op.client))].sort(inOrder);
  rows = [...laneRows, ...firstRows(clients.map(clientRow), MOST_CLIENT_ROWS)];
  height = rows.reduce((top, row) => (row.top = top) + row.height, 20) + 20;
}

function drawAxis() {
  const rough = (view.to - view.from) / Math.min(8, (view.width - GUTTER) / 75);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough) ?? power);
  for (let time = Math.ceil(view.from / step) * step; time <= view.to; time += step) {
    pen.fillStyle = colours.grid;
    pen.fillRect(x(time), 16, 1, height - 32);
    const label = clock(time, Math.max(0, 6 - Math.floor(Math.log10(step))));
    if (x(time) + 2 + pen.measureText(label).width > view.width) continue;
    for (const top of [8, height - 8]) write(label, x(time) + 2, top, "faint");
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
  visibleByClient = new Map(visible.map((op) => [op.client, []]));
  for (const op of visible) visibleByClient.get(op.client)?.push(op);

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

/** @param {Thing} thing @param {number} most The letters of an operation's values to show. */
function words(thing, most) {
  if (typeof thing !== "object") return thing;
  const took = data.timed ? `${rounded((thing.end - thing.start) / 1000)} ms` : `to ${clock(thing.end)}`;
  const parts = [`#${thing.index} ${brief(thing.whole, most)}`, thing.key.length === 1 && `key ${thing.key[0]}`, thing.outcome, `client ${thing.client}`];
  return [...parts, thing.node && `node ${thing.node}`, clock(thing.start), took, thing.error].filter(Boolean).join(" · ");
}

/** @param {Thing} thing */
function select(thing) {
  selected = typeof thing === "object" ? thing : undefined;
  element("details").textContent = pinned = words(thing, Infinity) ?? HINT;
  draw();
}

/** @param {number} direction */
function step(direction) {
  const at = selected ? matching.indexOf(selected) : -1;
  const op = at < 0 ? matching.find((first) => first.end >= view.from) : matching[at + direction];
  if (op && (op.start > view.to || op.end < view.from)) show(op.start - (view.to - view.from) / 2, view.to - view.from);
  if (!op) return;
  select(op);
  scrollToRows([op]);
}

/** Takes up a view, as an address gives it. What is missing or makes no sense has its default. @param {string} query */
function restore(query) {
  const fields = new URLSearchParams(query);
  for (const field of FIELDS) {
    filter(field).value = fields.get(field) ?? "";
    if (filter(field).selectedIndex < 0) filter(field).value = "";
  }
  marked = new Set((fields.get("marked") ?? "").split(" ").filter(Boolean).map(Number));
  applyFilters();
  const from = Number(fields.get("from") ?? data.start) || 0;
  show(from, (Number(fields.get("to")) || data.end) - from || data.end);
  select(ops.find((op) => String(op.index) === fields.get("op")));
  // An address that names an operation and no times is to show that operation.
  if (selected && !fields.has("from")) show(selected.start - 10 * (selected.end - selected.start), 21 * (selected.end - selected.start));
}

/** Puts the view in the address, so that a link, Reload and Back find it. */
function remember() {
  const fields = new URLSearchParams({ from: String(Math.round(view.from)), to: String(Math.round(view.to)) });
  for (const field of FIELDS) if (filter(field).value) fields.set(field, filter(field).value);
  if (marked.size) fields.set("marked", [...marked].join(" "));
  if (selected) fields.set("op", String(selected.index));
  if (location.hash !== VIEW + fields) history.pushState({}, "", VIEW + fields);
}

let settling = 0;
/** For a wheel or a held key, whose many small steps are one step back. */
function rememberSoon() {
  clearTimeout(settling);
  settling = setTimeout(remember, 250);
}

/** Brings the timeline on the screen, and with it the rows of the marked operations. */
function scrollToView() {
  element("timeline").scrollIntoView();
  scrollToRows(matching.filter((op) => op === selected || marked.has(op.index)));
}

/** Scrolls no further than it takes to show the lowest of the operations' rows above the details. @param {Op[]} wanted */
function scrollToRows(wanted) {
  const names = wanted.map((op) => `client ${op.client}`);
  const lowest = rows.filter((row) => names.includes(row.name)).at(-1);
  if (!lowest) return;
  const top = canvas.getBoundingClientRect().top + lowest.top;
  const hidden = top + 30 + element("details").offsetHeight - innerHeight;
  scrollBy(0, hidden > 0 ? hidden : Math.min(top - 30, 0));
}

/** A card may be folded away. */
function revealCard() {
  const card = document.getElementById(location.hash.slice(1));
  const fold = card?.closest("details");
  if (fold) fold.open = true;
  card?.scrollIntoView();
}

function followAddress() {
  clearTimeout(settling);
  if (location.hash.startsWith(VIEW) || !location.hash) restore(location.hash.slice(VIEW.length));
  else revealCard();
}

/** Does something to the view, and remembers the result. @param {() => void} change */
const remembered = (change) => () => {
  change();
  remember();
};

/** @param {MouseEvent} event */
const rowUnder = (event) => rows.find((row) => row.top <= event.offsetY && event.offsetY < row.top + row.height);
/** @param {MouseEvent} event */
const under = (event) => (event.offsetX < GUTTER ? undefined : rowUnder(event)?.describe(timeAt(event.offsetX)));

for (const field of FIELDS) {
  const values = [...new Set(ops.flatMap((op) => op[field]))].filter(Boolean).sort(inOrder);
  for (const value of values) filter(field).add(new Option(value, value));
  filter(field).addEventListener("change", remembered(() => {
    applyFilters();
    draw();
  }));
}
element("zoom-in").addEventListener("click", remembered(() => zoom(1 / 3)));
element("zoom-out").addEventListener("click", remembered(() => zoom(3)));
element("reset").addEventListener("click", remembered(() => restore("")));

let dragged = 0;
canvas.addEventListener("pointerdown", () => (dragged = 0));
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) {
    dragged += Math.abs(event.movementX);
    show(timeAt(GUTTER - event.movementX), view.to - view.from);
  } else element("details").textContent = (under(event) === selected ? undefined : words(under(event), 80)) ?? pinned;
});
canvas.addEventListener("pointerup", () => dragged >= 4 && remember());
canvas.addEventListener("pointerleave", () => (element("details").textContent = pinned));
canvas.addEventListener("click", (event) => {
  if (dragged >= 4) return;
  const link = rowUnder(event)?.link?.(timeAt(event.offsetX));
  if (link) {
    history.pushState({}, "", `#${link}`);
    revealCard();
  } else remembered(() => select(under(event)))();
});
canvas.addEventListener("dblclick", (event) => remembered(() => zoom(1 / 4, timeAt(event.offsetX)))());
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(event.deltaY > 0 ? 1.4 : 1 / 1.4, timeAt(event.offsetX));
  rememberSoon();
}, { passive: false });
canvas.addEventListener("keydown", (event) => {
  const span = view.to - view.from;
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), Home: () => restore(""),
    ArrowLeft: () => show(view.from - span / 5, span), ArrowRight: () => show(view.from + span / 5, span),
    n: () => step(1), p: () => step(-1),
  };
  const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[event.key];
  if (!action) return;
  event.preventDefault();
  action();
  (event.repeat ? rememberSoon : remember)();
});

for (const link of /** @type {NodeListOf<HTMLAnchorElement>} */ (document.querySelectorAll("a.jump"))) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.hash);
    followAddress();
    canvas.focus({ preventScroll: true });
    scrollToView();
  });
}
addEventListener("popstate", (event) => {
  followAddress();
  // Only a pasted address has no state. Back and Forward restore the scrolling themselves.
  if (!event.state && location.hash.startsWith(VIEW)) scrollToView();
});
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
restore(location.hash.startsWith(VIEW) ? location.hash.slice(VIEW.length) : "");
if (location.hash.startsWith(VIEW)) scrollToView();
else revealCard();
