// Draws a recording. Its fields are those of src/frame.rs. Labels reach the page only as text.

/**
 * @typedef {{block_bytes: number | null, live_blocks: number, live_bytes: number,
 *   idle_bytes: number, failed_requests: number}} Row
 * @typedef {[free: number, used: number, percent: number, smallest: number, typical: number,
 *   largest: number]} Cell
 * @typedef {{label: string, number: number, run: number, free_bytes: number, peak_bytes: number,
 *   largest_free_block: number, classes: Row[], pages_per_cell?: number, mapped_bytes?: number,
 *   map: [count: number, cell: Cell][]}} Frame
 * @typedef {{capacity_bytes: number, page_bytes: number, pages: number, pages_per_cell: number,
 *   growing?: boolean}} Heap
 * @typedef {{first: number, end: number, cell?: Cell}} Square A range of pages. One with no cell
 *   stands for a longer stretch with no live block.
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{heap: Heap, snapshots: Frame[], stop?: {after: number}}} */
const { heap, snapshots, stop } = JSON.parse(element("recording").textContent ?? "");
const slider = /** @type {HTMLInputElement} */ (element("slider"));
const [chart, map] = ["chart", "map"].map(element);

/** All that is drawn follows from this: the index of a snapshot, and a page of the map or -1. */
const shown = { index: 0, page: -1 };

// ---- Words, spelled as in src/words.rs ----

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @param {number} count */
const grouped = (count) => count.toLocaleString("en-US");

/** @param {number} size */
function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${grouped(Math.round((10 * size) / 1024 ** power) / 10)} ${UNITS[power]}`;
}

/** @param {number | null} size Null or 0 above every class. */
function className(size) {
  if (!size) return "over 16 pages";
  const power = [2, 1].find((power) => size >= 1024 ** power && (8 * size) % 1024 ** power === 0);
  return power ? `${size / 1024 ** power} ${UNITS[power]}` : `${grouped(size)} B`;
}

/**
 * @param {Frame} frame
 * @param {Exclude<keyof Row, "block_bytes">} field
 */
const total = (frame, field) => frame.classes.reduce((sum, row) => sum + row[field], 0);

/** @param {Frame} frame */
const usedBytes = (frame) => total(frame, "live_bytes") + total(frame, "idle_bytes");

/** @param {Frame} frame */
function totals(frame) {
  const refused = total(frame, "failed_requests");
  return [
    `${bytes(total(frame, "live_bytes"))} live`,
    `${bytes(total(frame, "idle_bytes"))} idle`,
    `${bytes(frame.free_bytes)} free`,
    ...(frame.mapped_bytes ? [`${bytes(frame.mapped_bytes)} mapped`] : []),
    `largest free block ${bytes(frame.largest_free_block)}`,
    `high-water mark ${bytes(frame.peak_bytes)}`,
    ...(refused ? [`${grouped(refused)} refused`] : []),
  ];
}

// ---- The chart ----

const PLOT = { left: 76, top: 14, bottom: 186, height: 210, tickSpacing: 64 };
/** A high-water mark further above what snapshots saw than this would flatten their curves. */
const MOST_PEAK_RATIO = 4;

/** The bytes between two lines of the grid, and at the top of the chart. */
function chartScale() {
  const used = Math.max(...snapshots.map((frame) => frame.mapped_bytes ?? usedBytes(frame)));
  const peak = Math.max(...snapshots.map((frame) => frame.peak_bytes));
  const most = used && peak > MOST_PEAK_RATIO * used ? used : Math.max(used, peak);
  const step = 2 ** Math.ceil(Math.log2((most || heap.capacity_bytes) / 5));
  const top = (Math.floor((most || heap.capacity_bytes) / step) + 1) * step;
  return { step, top: Math.min(top, Math.max(most, heap.capacity_bytes)) };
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

const scale = chartScale();
const stepWidth = () => (chart.clientWidth - PLOT.left) / snapshots.length;
/** @param {number} size */
const y = (size) => PLOT.bottom - (PLOT.bottom - PLOT.top) * Math.min(1, size / scale.top);

function drawChart() {
  const [step, right] = [stepWidth(), chart.clientWidth];
  /** @param {number} index */
  const x = (index) => PLOT.left + index * step;
  /** @type {(name: string, d: string) => Element} */
  const path = (name, d) => shape("path", { class: name, d });
  /** @type {(name: string, figure: (frame: Frame) => number) => Element} */
  const area = (name, figure) => {
    const steps = snapshots.map((frame) => `V${y(figure(frame))}h${step}`);
    return path(`area ${name}`, `M${x(0)},${PLOT.bottom}${steps.join("")}V${PLOT.bottom}z`);
  };
  /** @type {(name: string, figure: (frame: Frame) => number) => Element} */
  const line = (name, figure) => {
    const fits = snapshots.map((frame) => figure(frame) <= scale.top);
    const steps = snapshots.map((frame, index) =>
      fits[index] ? `${fits[index - 1] ? "L" : "M"}${x(index)},${y(figure(frame))}h${step}` : "",
    );
    return path(`line ${name}`, steps.join(""));
  };

  const grid = Array.from(Array(Math.floor(scale.top / scale.step) + 1), (_, nth) => {
    const size = nth * scale.step;
    return [
      path("rule", `M${x(0) - 4},${y(size)}H${right}`),
      shape("text", { class: "size", x: x(0) - 8, y: y(size) + 4 }, bytes(size)),
    ];
  });
  const period = Math.ceil(PLOT.tickSpacing / step);
  const baseline = PLOT.height - 5;
  const marks = snapshots.map((frame, index) => {
    const middle = x(index + 0.5);
    const isTick = index % period === 0 && middle < right - 4 * grouped(frame.number).length;
    const isStop =
      stop && frame.number <= stop.after && !(snapshots[index + 1]?.number <= stop.after);
    return [
      isTick && path("rule", `M${middle},${PLOT.bottom}v5`),
      isTick && shape("text", { class: "number", x: middle, y: baseline }, grouped(frame.number)),
      index > 0 && frame.run !== snapshots[index - 1].run && path("rule", `M${x(index)},0V${y(0)}`),
      total(frame, "failed_requests") > 0 && path("refused", `M${middle},11l-5,-9h10z`),
      isStop && path("line stop", `M${x(index + 1) - 2},0V${y(0)}`),
    ].filter((mark) => mark instanceof Element);
  });
  chart.setAttribute("viewBox", `0 0 ${right} ${PLOT.height}`);
  chart.replaceChildren(
    area("free", (frame) =>
      heap.growing ? usedBytes(frame) + frame.free_bytes : heap.capacity_bytes,
    ),
    ...grid.flat(),
    area("idle", usedBytes),
    area("live", (frame) => total(frame, "live_bytes")),
    line("largest", (frame) => frame.largest_free_block),
    line("peak", (frame) => frame.peak_bytes),
    ...(heap.growing ? [line("mapped", (frame) => frame.mapped_bytes ?? 0)] : []),
    ...marks.flat(),
    shape("text", { x: 0, y: baseline }, "snapshot"),
    path("now", `M${x(shown.index + 0.5)},${PLOT.top}V${PLOT.bottom + 5}`),
  );
}

// ---- The map ----

/** The largest block size of each band, and its colour. */
const BANDS = [
  { most: 64, colour: "#9b62e0" },
  { most: 256, colour: "#3f7fe0" },
  { most: 1024, colour: "#14a5b8" },
  { most: 4096, colour: "#45a847" },
  { most: 65536, colour: "#d9a514" },
  { most: Infinity, colour: "#e8693a" },
];
/** A map with under one cell in this many used has each stretch of unused ones folded up. */
const SPARSE_BELOW_ONE_IN = 4;
/** With at most this many squares there is room for large ones. */
const FEW_SQUARES = 160;
const FOLDED = heap.growing ? "that is not mapped" : "with no live block";
const FOREIGN = heap.growing ? "not mapped" : "not the heap's, or changing hands";

/** @param {number | null} size */
const colourOf = (size) => BANDS.find((band) => (size || Infinity) <= band.most)?.colour ?? "";

/** @param {Frame} frame */
const cellPages = (frame) => frame.pages_per_cell ?? heap.pages_per_cell;

/** @param {Frame} frame */
function squaresOf(frame) {
  const cells = frame.map.flatMap(([count, cell]) => Array.from(Array(count), () => cell));
  const isSparse =
    !heap.growing && SPARSE_BELOW_ONE_IN * cells.filter(([, used]) => used).length < cells.length;
  /** @type {Square[]} */
  const squares = [];
  /** @type {(end: number, cell?: Cell) => void} */
  const add = (end, cell) => {
    const last = squares.at(-1);
    if (last && !last.cell && !cell) last.end = end;
    else squares.push({ first: last?.end ?? 0, end, cell });
  };
  cells.forEach((cell, index) => {
    const end = Math.min(heap.pages, (index + 1) * cellPages(frame));
    add(end, isSparse && !cell[1] ? undefined : cell);
  });
  if (squares.at(-1)?.end !== heap.pages) add(heap.pages);
  return squares;
}

/** @type {Square[]} */
let squares = [];
const chosenSquare = () => squares.findIndex((it) => it.first <= shown.page && shown.page < it.end);

/** @param {Frame} frame */
function drawMap(frame) {
  squares = squaresOf(frame);
  const length = cellPages(frame);
  const fullest = squares.reduce((most, { cell }) => Math.max(most, cell?.[1] ?? 0), 0);
  const whole = fullest && 2 * fullest <= length ? fullest : length;
  /** @param {number} pages */
  const height = (pages) => `${Math.min(100, (100 * pages) / whole)}%`;
  const nodes = squares.map(({ cell }) => {
    const node = document.createElement("i");
    if (!cell) return Object.assign(node, { className: "fold" });
    const [free, used, percent, , typical] = cell;
    // One live block among a thousand pages must still show.
    const least = used ? "3px" : "0px";
    node.classList.toggle("used", used > 0);
    node.classList.toggle("unmapped", used + free === 0);
    node.style.setProperty("--tone", colourOf(typical));
    node.style.setProperty("--solid", `max(${least}, ${height((used * percent) / 100)})`);
    node.style.setProperty("--used", height(used));
    node.style.setProperty("--owned", height(used + free));
    return node;
  });
  map.classList.toggle("few", squares.length <= FEW_SQUARES);
  map.replaceChildren(...nodes);
  element("map-scale").textContent = [
    frame.map.length && `Each square is ${bytes(length * heap.page_bytes)}, in address order,`,
    frame.map.length &&
      "coloured by its typical block size. Its solid part is live, and its pale part idle.",
    whole < length && `Its whole height stands for ${bytes(whole * heap.page_bytes)} in use.`,
    heap.growing && "An empty outline is not mapped.",
    squares.some((it) => !it.cell) && `A hatched square is a stretch ${FOLDED}.`,
  ]
    .filter(Boolean)
    .join(" ");
  drawDetails();
}

/** @param {Square} square */
function describe({ first, end, cell }) {
  const pages = end - first;
  const place =
    pages > 1 ? `Pages ${grouped(first)}–${grouped(end - 1)}` : `Page ${grouped(first)}`;
  const start = `${place}, at ${bytes(first * heap.page_bytes)}`;
  if (!cell) return `${start}: ${bytes(pages * heap.page_bytes)} ${FOLDED}`;
  const [free, used, percent, smallest, , largest] = cell;
  const sizes = [...new Set([smallest, largest])].map(className).join(" to ");
  const foreign = pages - used - free;
  const parts = [
    used && `${grouped(used)} in use, ${percent}% full, with blocks of ${sizes}`,
    free && `${grouped(free)} free`,
    foreign > 0 && `${grouped(foreign)} ${FOREIGN}`,
  ];
  return `${start}: ${parts.filter(Boolean).join(" · ")}`;
}

function drawDetails() {
  const index = chosenSquare();
  map.querySelector(".chosen")?.classList.remove("chosen");
  map.children[index]?.classList.add("chosen");
  element("details").textContent =
    index < 0 ? "Point at a square, tap it, or use the arrow keys." : describe(squares[index]);
}

/** @param {number} index */
function chooseSquare(index) {
  shown.page = squares[Math.max(0, Math.min(squares.length - 1, index))].first;
  drawDetails();
}

// ---- The table ----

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

// ---- Choosing a snapshot ----

/** @param {number} index */
function show(index) {
  shown.index = Math.max(0, Math.min(snapshots.length - 1, index));
  const [frame, label] = [snapshots[shown.index], element("label")];
  label.textContent = `Snapshot ${frame.number}${frame.label && `: ${frame.label}`}`;
  element("whole-label").textContent = frame.label;
  element("whole-label").hidden = label.scrollWidth <= label.clientWidth;
  element("totals").textContent = totals(frame).join(" · ");
  slider.valueAsNumber = shown.index;
  slider.ariaValueText = label.textContent;
  drawChart();
  drawMap(frame);
  drawTable(frame);
}

/** The address keeps the snapshot, for Back and for a link to it. */
const remember = () => history.replaceState(null, "", `#snapshot-${snapshots[shown.index].number}`);

/** That of the address, or else of the headline or, if nothing is wrong, the fullest. */
function addressedSnapshot() {
  const hashes = [location.hash, document.querySelector("h1 + a")?.getAttribute("href")];
  const named = hashes.map((hash) =>
    snapshots.findIndex((it) => hash === `#snapshot-${it.number}`),
  );
  const live = snapshots.map((frame) => total(frame, "live_bytes"));
  return named.find((index) => index >= 0) ?? live.indexOf(Math.max(...live));
}

function listenForSnapshots() {
  for (const name of ["pageshow", "hashchange"]) {
    addEventListener(name, () => show(addressedSnapshot()));
  }
  addEventListener("resize", () => show(shown.index));
  for (const link of document.querySelectorAll(".finding a")) {
    link.addEventListener("click", () => element("history").scrollIntoView());
  }
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  slider.addEventListener("change", remember);
  for (const [id, step] of Object.entries({ earlier: -1, later: 1 })) {
    element(id).addEventListener("click", () => {
      show(shown.index + step);
      remember();
    });
  }
  /** @param {MouseEvent} event */
  const showUnder = (event) =>
    show(
      Math.floor((event.clientX - chart.getBoundingClientRect().left - PLOT.left) / stepWidth()),
    );
  // The shapes under a finger are replaced as it moves.
  chart.addEventListener("pointerdown", (event) => chart.setPointerCapture(event.pointerId));
  chart.addEventListener("pointermove", (event) => event.buttons && showUnder(event));
  chart.addEventListener("pointerup", showUnder);
  chart.addEventListener("lostpointercapture", remember);
}

function listenForSquares() {
  for (const name of ["pointermove", "pointerdown"]) {
    map.addEventListener(name, (event) => {
      const index = [...map.children].indexOf(/** @type {Element} */ (event.target));
      if (index >= 0) chooseSquare(index);
    });
  }
  map.addEventListener("focus", () => chooseSquare(chosenSquare()));
  map.addEventListener("keydown", (event) => {
    const columns = getComputedStyle(map).gridTemplateColumns.split(" ").length;
    const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    const move = new Map(Object.entries({ ...moves, Home: -Infinity, End: Infinity })).get(
      event.key,
    );
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    chooseSquare(chosenSquare() + move);
    map.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  });
}

function start() {
  BANDS.forEach(({ most, colour }, index) => {
    const [entry, swatch] = ["span", "i"].map((name) => document.createElement(name));
    swatch.style.setProperty("--tone", colour);
    entry.append(
      swatch,
      most < Infinity ? `≤ ${bytes(most)}` : `> ${bytes(BANDS[index - 1].most)}`,
    );
    element("bands").append(entry);
  });
  if (scale.top < heap.capacity_bytes) {
    element("chart-scale").textContent =
      `The chart is scaled to what is used: ${bytes(scale.top)} of ${bytes(heap.capacity_bytes)}. ` +
      "A line that lies above it is left out.";
  }
  slider.max = String(snapshots.length - 1);
  listenForSnapshots();
  listenForSquares();
  show(addressedSnapshot());
}

start();

export {};
