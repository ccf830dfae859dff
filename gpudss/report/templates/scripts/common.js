// What every view shares: the packed data and libraries, users' text, numbers, and the look of charts and tables.
const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({length: count}, (_, k) => k);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const extent = (values) => values.reduce(([a, b], v) => (v === null ? [a, b] : [Math.min(a, v), Math.max(b, v)]), [Infinity, -Infinity]);

function unpack(name) {
  const text = atob(byId(`packed-${name}`).textContent), bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function unpackArray(name) {
  const type = {uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array}[byId(`packed-${name}`).dataset.type];
  return new type(await unpack(name).arrayBuffer());
}

document.head.append(Object.assign(document.createElement("script"), {textContent: await unpack("charts").text()}));
const {default: DataTable} = await import(URL.createObjectURL(new Blob([await unpack("tables").text()], {type: "text/javascript"})));
const page = await unpack("page").json();
const {samples, groups, regions, colours: {ink: INK, muted: MUTED, faint: FAINT, shade: SHADE}} = page;
const everySample = range(samples.name.length);

// Plotly and DataTables read text as markup or mathematics, so all of the user's text goes to them through `plain`.
const plain = (text) => String(text ?? "").replace(/[&<>$]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const tip = (...lines) => lines.filter(Boolean).flatMap((line) => line.match(/.{1,44}(?:\s|$)|.{1,44}/gsu)).map(plain).join("<br>");
const {format: whole} = new Intl.NumberFormat("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
// The least round number that is at least `least`, and at least 1.
function roundStep(least, multiples = [1, 2, 5, 10]) {
  const power = 10 ** Math.max(Math.floor(Math.log10(least)), 0);
  return power * multiples.find((times) => times * power >= least);
}
const percent = (value) => (value === null ? "–" : `${(100 * value).toFixed(1)}%`);

function number(value) {
  if (value === null) return "–";
  if (Number.isInteger(value) || Math.abs(value) >= 100) return whole(Math.round(value));
  return Math.abs(value) < 0.001 ? value.toExponential(1) : value.toPrecision(3);
}

// A column is {title, values, kind}, and a column of text may have `levels`.
const isNumeric = (column) => column.kind !== "text";
const shown = (column, row) => ({text: (v) => String(v ?? ""), share: percent, number}[column.kind](column.values[row]));
const swatch = (group) => `<span class="swatch" style="background: ${group.colour}"></span>`;
const groupOf = (sample) => groups[samples.group[sample]];

function fill(select, titles, first = []) {
  select.replaceChildren(...first.map((title) => new Option(title, "")), ...titles.map((title, k) => new Option(title, k)));
}

function save(name, type, contents) {
  const href = URL.createObjectURL(new Blob([contents], {type}));
  Object.assign(document.createElement("a"), {href, download: name}).click();
}

// A view is drawn again when something that it shows has changed: "sample", "region", "filter" or "width".
const views = [];
const view = (causes, render) => views.push({causes, render});
async function changed(cause) {
  document.body.ariaBusy = "true";
  await Promise.all(views.filter(({causes}) => !cause || cause === "width" || causes.includes(cause)).map(({render}) => render()));
  document.body.ariaBusy = "false";
}

const narrow = (id) => byId(id).clientWidth < 560;
const clicks = {};  // for each chart, what a click on a point does

async function draw(id, traces, layout) {
  const chart = byId(id), fresh = !chart.on;
  const axis = {automargin: true, gridcolor: FAINT, linecolor: MUTED, zeroline: false, ticks: "outside", ticklen: 3, tickcolor: MUTED};
  const axes = Object.entries(layout).filter(([name]) => /^[xy]axis/.test(name));
  await Plotly.react(chart, traces.map((trace) => ({hoverinfo: trace.hovertext ? "text" : "skip", ...trace})), {
    width: chart.clientWidth, height: 320, margin: {l: 10, r: 14, t: 12, b: 10}, hovermode: "closest",
    font: {family: "Arial, Helvetica, sans-serif", size: 12, color: INK},
    hoverlabel: {bgcolor: "#fff", bordercolor: MUTED, font: {color: INK}, align: "left"},
    legend: {orientation: "h", x: 0, y: 1.01, yanchor: "bottom", itemsizing: "constant", traceorder: "normal"},
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // a finger must scroll the page
    ...layout,
    ...Object.fromEntries(axes.map(([name, own]) => [name, {...axis, ...own, title: {text: plain(own.title), standoff: 6, font: {size: 12}}}])),
  }, {displayModeBar: false, showTips: false, doubleClick: "reset"});
  if (fresh) chart.on("plotly_click", ({points}) => clicks[id]?.(points[0]));
}

// Plotly saves a heatmap's cells as a bitmap, so for saving they become bars.
function asBars({x, y, z, zmin, zmax, colorscale, colorbar, showscale, yaxis}) {
  const stops = colorscale.map(([at, hex]) => [at, [1, 3, 5].map((k) => parseInt(hex.slice(k, k + 2), 16))]);
  const colourOf = (value) => {
    const share = (value - zmin) / (zmax - zmin || 1), next = Math.max(stops.findIndex(([at]) => at >= share), 1);
    const [[from, a], [to, b]] = stops.slice(next - 1);
    return `rgb(${a.map((part, k) => Math.round(part + ((b[k] - part) * (share - from)) / (to - from)))})`;
  };
  const cells = z.flatMap((row, i) => row.flatMap((value, j) => (value === null ? [] : [[x[j], y[i] - 0.5, colourOf(value)]])));
  const [at, base, color] = range(3).map((k) => cells.map((cell) => cell[k]));
  return [
    {x, y: x.map(() => null), mode: "markers", marker: {color: [zmin, zmax], cmin: zmin, cmax: zmax, colorscale, colorbar, showscale}, yaxis, showlegend: false},
    {type: "bar", x: at, base, y: at.map(() => 1), width: 1, marker: {color, line: {color, width: 0.5}}, yaxis, showlegend: false},
  ];
}

for (const button of document.querySelectorAll("[data-save]")) {
  button.onclick = async () => {
    const {id, data, layout} = byId(button.dataset.save);
    const figure = {data: data.flatMap((trace) => (trace.type === "heatmap" ? asBars(trace) : trace)), layout: {...layout, barmode: "overlay"}};
    save(`${id}.svg`, "image/svg+xml", await Plotly.toImage(figure, {format: "svg", width: layout.width, height: layout.height, imageDataOnly: true}));
  };
}

// A table whose rows are numbers. Each column gives a row's `html` and the `values` by which it sorts.
// Rows are sorted here, with missing values last, and DataTables is handed one page of them at a time.
function table(id, columns, {rows, chosen, choose, sorted = () => {}, ...options}) {
  const collator = new Intl.Collator("en", {numeric: true});
  const grid = new DataTable(byId(id), {
    serverSide: true, searching: false, order: [], orderMulti: false, autoWidth: false,
    columns: columns.map((column) => ({
      title: plain(column.title), data: "row", className: isNumeric(column) ? "number" : "", type: "string",
      orderSequence: isNumeric(column) ? ["desc", "asc"] : ["asc", "desc"],
      render: (row) => column.html?.(row) ?? plain(shown(column, row)),
    })),
    ajax({draw, order: [by], start, length}, answer) {
      const found = [...rows()];
      if (by) {
        const {values} = columns[by.column], sign = by.dir === "asc" ? 1 : -1;
        const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
        found.sort((a, b) => (values[a] === null) - (values[b] === null) || (values[a] === null ? 0 : sign * compare(values[a], values[b])));
      }
      sorted(found);
      const data = (length < 0 ? found : found.slice(start, start + length)).map((row) => ({row}));
      answer({draw, data, recordsTotal: found.length, recordsFiltered: found.length});
    },
    createdRow(element, {row}) {
      Object.assign(element, {tabIndex: 0, onclick: () => choose(row), onkeydown: ({key}) => key === "Enter" && choose(row)});
      element.dataset.row = row;
      element.classList.toggle("chosen", row === chosen());
    },
    layout: {topStart: null, topEnd: null, bottomStart: null, bottomEnd: null}, paging: false,
    ...options,
  });
  grid.mark = () => byId(id).querySelectorAll("tr[data-row]").forEach((tr) => tr.classList.toggle("chosen", +tr.dataset.row === chosen()));
  return grid;
}
