// Draws a recording. Its fields are those of src/frame.rs. Labels reach the page only as text.

/**
 * @typedef {{block_bytes: number | null, live_blocks: number, live_bytes: number,
 *   idle_bytes: number, failed_requests: number}} Row
 * @typedef {[free: number, used: number, percent: number, smallest: number, typical: number,
 *   largest: number]} Cell
 * @typedef {{label: string, number: number, run: number, free_bytes: number, peak_bytes: number,
 *   largest_free_block: number, classes: Row[], map: [count: number, cell: Cell][]}} Frame
 * @typedef {{capacity_bytes: number, page_bytes: number, pages: number, pages_per_cell: number}} Heap
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{heap: Heap, snapshots: Frame[]}} */
const { heap, snapshots } = JSON.parse(element("recording").textContent ?? "");
const slider = /** @type {HTMLInputElement} */ (element("slider"));
const [chart, map, tip] = ["chart", "map", "tip"].map(element);

/** The largest block size of each band, and its colour. */
const BANDS = [
  { most: 64, colour: "#9b62e0" },
  { most: 256, colour: "#3f7fe0" },
  { most: 1024, colour: "#14a5b8" },
  { most: 4096, colour: "#45a847" },
  { most: 65536, colour: "#d9a514" },
  { most: Infinity, colour: "#e8693a" },
];
const MARGIN = { left: 68, top: 14, bottom: 8 };

/** @param {number} count */
const grouped = (count) => count.toLocaleString("en-US");

/**
 * @param {number} size
 * @param {number} decimals
 */
function bytes(size, decimals = 1) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${Number((size / 1024 ** power).toFixed(decimals))} ${unit}`;
}

/** @param {number | null} size Null or 0 above every class. */
function className(size) {
  if (!size) return "large";
  return size % 512 === 0 ? bytes(size, 4) : `${grouped(size)} B`;
}

/** @param {number | null} size */
const colourOf = (size) => BANDS.find((band) => (size || Infinity) <= band.most)?.colour ?? "";

/**
 * @param {Frame} frame
 * @param {Exclude<keyof Row, "block_bytes">} field
 */
const total = (frame, field) => frame.classes.reduce((sum, row) => sum + row[field], 0);

/** @param {Frame} frame */
const title = (frame) => frame.label || `snapshot ${frame.number}`;

/** @param {Frame} frame */
function totals(frame) {
  const refused = total(frame, "failed_requests");
  return [
    `${bytes(total(frame, "live_bytes"))} live`,
    `${bytes(total(frame, "idle_bytes"))} idle`,
    `${bytes(frame.free_bytes)} free`,
    `largest free block ${bytes(frame.largest_free_block)}`,
    ...(refused ? [`${grouped(refused)} refused`] : []),
  ];
}

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, String(value));
  node.textContent = text;
  return node;
}

const stepWidth = () => (chart.clientWidth - MARGIN.left) / snapshots.length;

function drawChart() {
  const [step, right] = [stepWidth(), chart.clientWidth];
  const [top, bottom] = [MARGIN.top, chart.clientHeight - MARGIN.bottom];
  /** @param {number} index */
  const x = (index) => MARGIN.left + index * step;
  /** @param {number} size */
  const y = (size) => bottom - (bottom - top) * Math.min(1, size / heap.capacity_bytes);
  /** @param {(frame: Frame) => number} figure */
  const steps = (figure) =>
    snapshots.map((frame, index) => `${x(index)},${y(figure(frame))}h${step}`).join("L");
  /** @type {(name: string, figure: (frame: Frame) => number) => Element} */
  const area = (name, figure) =>
    shape("path", { class: `area ${name}`, d: `M${x(0)},${bottom}L${steps(figure)}V${bottom}z` });
  /** @type {(name: string, figure: (frame: Frame) => number) => Element} */
  const line = (name, figure) => shape("path", { class: `line ${name}`, d: `M${steps(figure)}` });

  const scale = [0, 0.25, 0.5, 0.75, 1].flatMap((share) => {
    const size = share * heap.capacity_bytes;
    return [
      shape("path", { class: "rule", d: `M${x(0) - 4},${y(size)}H${right}` }),
      shape("text", { x: x(0) - 8, y: y(size) + 4, "text-anchor": "end" }, bytes(size)),
    ];
  });
  const marks = snapshots.flatMap((frame, index) => {
    const isReset = index > 0 && frame.run !== snapshots[index - 1].run;
    const reset = shape("path", { class: "rule", d: `M${x(index)},0V${bottom}` });
    const refusal = shape("path", { class: "refused", d: `M${x(index + 0.5)},11l-5,-9h10z` });
    return [...(isReset ? [reset] : []), ...(total(frame, "failed_requests") ? [refusal] : [])];
  });
  const now = x(slider.valueAsNumber + 0.5);
  chart.replaceChildren(
    area("free", () => heap.capacity_bytes),
    ...scale,
    area("idle", (frame) => total(frame, "live_bytes") + total(frame, "idle_bytes")),
    area("live", (frame) => total(frame, "live_bytes")),
    line("largest", (frame) => frame.largest_free_block),
    line("peak", (frame) => frame.peak_bytes),
    ...marks,
    shape("path", { class: "now", d: `M${now},${top}V${bottom + MARGIN.bottom}` }),
  );
}

/** @param {Frame} frame */
const cellsOf = (frame) =>
  frame.map.flatMap(([count, cell]) => Array.from(Array(count), () => cell));

/** @param {Frame} frame */
function drawMap(frame) {
  /** @param {number} pages */
  const height = (pages) => `${(100 * pages) / heap.pages_per_cell}%`;
  cellsOf(frame).forEach(([free, used, percent, , typical], index) => {
    const { style } = /** @type {HTMLElement} */ (map.children[index]);
    // One live block among a thousand pages must still show.
    const least = used ? "1px" : "0px";
    style.setProperty("--tone", colourOf(typical));
    style.setProperty("--solid", `max(${least}, ${height((used * percent) / 100)})`);
    style.setProperty("--used", height(used));
    style.setProperty("--owned", height(used + free));
  });
}

/** @param {Frame} frame */
function drawTable(frame) {
  const start = snapshots.find((other) => other.run === frame.run) ?? frame;
  /** @type {(rows: Row[], like: Row) => Row | undefined} */
  const find = (rows, like) => rows.find((row) => row.block_bytes === like.block_bytes);
  const none = { live_blocks: 0, live_bytes: 0, idle_bytes: 0, failed_requests: 0 };
  const gone = start.classes.filter((row) => row.live_blocks && !find(frame.classes, row));
  const rows = [...frame.classes, ...gone.map((row) => ({ ...row, ...none }))];
  rows.sort((a, b) => (a.block_bytes ?? Infinity) - (b.block_bytes ?? Infinity));

  const body = /** @type {HTMLTableSectionElement} */ (element("classes"));
  body.replaceChildren();
  for (const row of rows) {
    const change = row.live_blocks - (find(start.classes, row)?.live_blocks ?? 0);
    const line = body.insertRow();
    line.style.setProperty("--tone", colourOf(row.block_bytes));
    for (const text of [
      className(row.block_bytes),
      grouped(row.live_blocks),
      `${change > 0 ? "+" : ""}${grouped(change)}`,
      bytes(row.live_bytes),
      bytes(row.idle_bytes),
      grouped(row.failed_requests),
    ]) {
      line.insertCell().textContent = text;
    }
    line.lastElementChild?.classList.toggle("refused", row.failed_requests > 0);
  }
  if (rows.length === 0) {
    const cell = body.insertRow().insertCell();
    Object.assign(cell, { colSpan: 6, textContent: "No block is live." });
    cell.style.textAlign = "left";
  }
}

function draw() {
  const frame = snapshots[slider.valueAsNumber];
  element("label").textContent = title(frame);
  element("totals").textContent = totals(frame).join(" · ");
  slider.ariaValueText = title(frame);
  drawChart();
  drawMap(frame);
  drawTable(frame);
}

/** @param {number} index */
function describeCell(index) {
  const cell = cellsOf(snapshots[slider.valueAsNumber])[index];
  const [free, used, percent, smallest, , largest] = cell;
  const first = index * heap.pages_per_cell;
  const pages = Math.min(heap.pages_per_cell, heap.pages - first);
  const place =
    pages > 1 ? `Pages ${grouped(first)}–${grouped(first + pages - 1)}` : `Page ${first}`;
  const sizes = [...new Set([smallest, largest])].map(className).join(" to ");
  const kind = smallest === largest ? "Block size" : "Mixed sizes";
  const foreign = pages - used - free;
  return [
    `${place}, at ${bytes(first * heap.page_bytes, 2)}`,
    ...(used ? [`${grouped(used)} in use, ${percent}% full`, `${kind}: ${sizes}`] : []),
    ...(free ? [`${grouped(free)} free`] : []),
    ...(foreign > 0 ? [`${grouped(foreign)} not the heap's, or changing hands`] : []),
  ];
}

/**
 * @param {MouseEvent} event
 * @param {string[]} lines
 */
function showTip(event, lines) {
  tip.textContent = lines.join("\n");
  tip.hidden = false;
  /** @type {(at: number, size: number, room: number) => string} */
  const beside = (at, size, room) =>
    `${Math.max(0, at + 34 + size < room ? at + 14 : at - 14 - size)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

/** @param {MouseEvent} event */
function snapshotUnder(event) {
  const offset = event.clientX - chart.getBoundingClientRect().left - MARGIN.left;
  return Math.min(snapshots.length - 1, Math.max(0, Math.floor(offset / stepWidth())));
}

function start() {
  const cells = Math.ceil(heap.pages / heap.pages_per_cell);
  map.style.setProperty("--columns", String(16 * Math.ceil(Math.sqrt(4 * cells) / 16)));
  map.append(...Array.from(Array(cells), () => document.createElement("i")));
  element("scale").textContent =
    `Each square is ${bytes(heap.pages_per_cell * heap.page_bytes)}, in address order, ` +
    "coloured by its typical block size. Its solid part is live, and its pale part is idle.";
  BANDS.forEach(({ most, colour }, index) => {
    const [entry, swatch] = ["span", "i"].map((name) => document.createElement(name));
    swatch.style.setProperty("--tone", colour);
    entry.append(
      swatch,
      most < Infinity ? `≤ ${bytes(most)}` : `> ${bytes(BANDS[index - 1].most)}`,
    );
    element("bands").append(entry);
  });

  // It opens on what the headline is about or, if nothing is wrong, on the fullest moment.
  const { dataset, classList } = element("headline");
  const live = snapshots.map((frame) => total(frame, "live_bytes"));
  slider.max = String(snapshots.length - 1);
  slider.valueAsNumber = classList.contains("fault")
    ? snapshots.findIndex((frame) => frame.number === Number(dataset.snapshot))
    : live.indexOf(Math.max(...live));

  slider.addEventListener("input", draw);
  addEventListener("resize", drawChart);
  chart.addEventListener("click", (event) => {
    slider.valueAsNumber = snapshotUnder(event);
    draw();
  });
  chart.addEventListener("pointermove", (event) => {
    const frame = snapshots[snapshotUnder(event)];
    showTip(event, [title(frame), ...totals(frame)]);
  });
  map.addEventListener("pointermove", (event) => {
    const index = [...map.children].indexOf(/** @type {Element} */ (event.target));
    if (index >= 0) showTip(event, describeCell(index));
  });
  for (const area of [chart, map]) {
    area.addEventListener("pointerleave", () => {
      tip.hidden = true;
    });
  }
  draw();
}

start();
