// The samples: one of them can be chosen, and is then marked in every chart.
let chosenSample = null;
const sampleColumns = page.sampleColumns, groupColumn = sampleColumns[0];
const columnNamed = (title) => sampleColumns.findIndex((column) => column.title === title);
const sampleTips = everySample.map((j) => tip(samples.name[j], groupOf(j).label, samples.suspect[j] && `Suspect: ${samples.suspect[j]}`));
const sampleTip = (j, ...more) => `${sampleTips[j]}<br>${tip(...more)}`;
const marked = (j) => (j === chosenSample ? 2 : samples.suspect[j] ? 1 : 0);
const members = (k) => everySample.filter((j) => samples.group[j] === k);
const byGroup = groups.flatMap((_, k) => members(k));
const largestFirst = range(groups.length).sort((a, b) => members(b).length - members(a).length);  // so the small lie on top
const legendEntry = (k) => ({name: plain(groups[k].short), legendgroup: `group${k}`, legendrank: k, showlegend: groups.length <= 12});
const nameColumn = {
  title: "Sample", kind: "text", values: samples.name,
  html: (j) => `<span class="name">${swatch(groupOf(j))}${plain(samples.name[j])}</span>`,
};

function chooseSample(j) {
  chosenSample = j === chosenSample ? null : j;
  byId("chosen-sample").value = chosenSample ?? "";
  return changed("sample");
}

// Where a column puts each sample on an axis. Text makes a strip for each level, in which the samples are spread out.
function sampleAxis(column) {
  if (isNumeric(column)) {
    const axis = {title: column.axis ?? column.title, tickformat: column.kind === "share" ? "~%" : "", range: column.range};
    return {at: column.values, axis};
  }
  const at = everySample.map(() => null);
  column.levels.forEach((level, k) => {
    const inside = everySample.filter((j) => column.values[j] === level);
    inside.forEach((j, place) => (at[j] = k + 0.7 * ((place + 0.5) / inside.length - 0.5)));
  });
  const ticks = {tickvals: range(column.levels.length), ticktext: column.short.map(plain), showticklabels: column.levels.length <= 24, ticklabeloverflow: "allow"};
  return {at, axis: {title: column.title, ...ticks, range: [-0.6, column.levels.length - 0.4], showgrid: false}};
}

// Names beside the chosen sample and the suspects, and in a small study beside all for which there is room.
function pointLabels(id, x, y, placed, height) {
  const scales = [[x, byId(id).clientWidth - 110], [y, height - 90]].map(([{at, axis}, pixels]) => {
    const [low, high] = axis.range ?? extent(at);
    return (j) => ((at[j] - low) / (high - low || 1)) * pixels;
  });
  const taken = placed.length > 24 ? [] : placed.map((j) => [...scales.map((scale) => scale(j)), 8]);
  const middle = (byId(id).clientWidth - 110) / 2;
  return placed.filter((j) => marked(j) || placed.length <= 24).sort((a, b) => marked(b) - marked(a)).flatMap((j) => {
    const [across, up] = scales.map((scale) => scale(j)), width = 6.5 * samples.short[j].length;
    const lean = width < 60 ? 0 : across < middle ? 1 : -1, centre = across + (lean * width) / 2;
    const free = (side) => taken.every(([a, b, w]) => Math.abs(a - centre) > (w + width) / 2 || Math.abs(b - up - 13 * side) > 10);
    const side = [1, -1].find(free) ?? (marked(j) === 2 && 1);
    if (!side) return [];
    taken.push([centre, up + 13 * side, width]);
    const text = plain(samples.short[j]), xanchor = ["right", "center", "left"][lean + 1];
    return [{x: x.at[j], y: y.at[j], text: marked(j) ? `<b>${text}</b>` : text, xanchor, xshift: -8 * lean, yshift: 13 * side, showarrow: false, font: {size: 11}, bgcolor: "rgba(255,255,255,0.7)", borderpad: 0}];
  });
}

function drawSamples(id, across, up, height = 320) {
  const [x, y] = [across, up].map(sampleAxis), placed = everySample.filter((j) => x.at[j] !== null && y.at[j] !== null);
  const size = placed.length > 60 ? 7 : 10, points = (rows) => ({x: rows.map((j) => x.at[j]), y: rows.map((j) => y.at[j]), mode: "markers"});
  const says = (j) => [across, up].filter((column) => column !== groupColumn).map((column) => `${column.title}: ${shown(column, j)}`);
  const traces = largestFirst.map((k) => {
    const rows = placed.filter((j) => samples.group[j] === k), {colour: color, symbol} = groups[k];
    const marker = {color, symbol, size, line: {color: "#fff", width: 0.6}};
    return {...points(rows), ...legendEntry(k), marker, customdata: rows, hovertext: rows.map((j) => sampleTip(j, ...says(j)))};
  });
  const ringed = placed.filter(marked);
  traces.push({...points(ringed), showlegend: false, marker: {symbol: "circle-open", size: size + 7, color: INK}});
  clicks[id] = (point) => chooseSample(point.customdata);
  return draw(id, traces, {xaxis: x.axis, yaxis: y.axis, annotations: pointLabels(id, x, y, placed, height), height});
}

function drawCurves(id, x, curves, says, layout) {
  const crowded = everySample.length > 20;
  const turns = everySample.map((j) => members(samples.group[j]).indexOf(j));  // the groups take turns on top
  const traces = [...everySample].sort((a, b) => marked(a) - marked(b) || turns[b] - turns[a]).map((j) => ({
    x, y: curves[j], mode: "lines", ...legendEntry(samples.group[j]), showlegend: false, opacity: crowded && !marked(j) ? 0.45 : 1,
    line: {color: j === chosenSample ? INK : groupOf(j).colour, width: marked(j) ? 2.5 : 1.2, dash: samples.suspect[j] ? "dot" : "solid"},
    customdata: x.map(() => j), hovertext: x.map((at, k) => sampleTip(j, says(at, percent(curves[j][k])))),
    ...(j === chosenSample && {name: plain(samples.short[j]), legendgroup: "chosen", legendrank: 999, showlegend: true}),
  }));
  traces.push(...groups.map(({colour: color}, k) => ({x: [null], y: [null], mode: "lines", line: {color}, ...legendEntry(k)})));
  clicks[id] = (point) => chooseSample(point.customdata);
  return draw(id, traces, {height: 290, ...layout});
}

// An axis of samples for a heatmap. It names as many as fit, and more when zoomed.
const namesAxis = (order) => ({type: "category", tickangle: -90, tickfont: {size: 10}, showgrid: false, range: [-0.5, order.length - 0.5]});
const axisNames = (order) => order.map((j) => plain(samples.short[j]));
const namesHeight = 20 + 5.5 * Math.max(...samples.short.map((name) => name.length));
const colourBar = (id, title) => ({title: {text: title, side: "right"}, thickness: 10, outlinewidth: 0, len: 0.6, xpad: narrow(id) ? 3 : 10});
const VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"].map((colour, k) => [k / 4, colour]);
const steps = (colours) => colours.flatMap((colour, k) => [[k / colours.length, colour], [(k + 1) / colours.length, colour]]);

function drawCorrelation(id) {
  const count = byGroup.length, z = byGroup.map((i) => byGroup.map((j) => (i === j ? null : page.correlation[i][j])));
  const [zmin, zmax] = extent(z.flat()), x = axisNames(byGroup), side = Math.min(byId(id).clientWidth - 90, 480, 60 * count);
  const named = narrow(id) && namesHeight > 70 ? [] : range(count).filter((k) => k % Math.ceil((12 * count) / side) === 0);
  const hovertext = byGroup.map((i, a) => byGroup.map((j, b) => `${sampleTips[i]}<br>${sampleTips[j]}<br>Correlation: ${z[a][b]?.toFixed(3) ?? "–"}`));
  const strip = {z: [byGroup.map((j) => samples.group[j])], hovertext: [byGroup.map((j) => sampleTip(j))], zmin: -0.5, zmax: groups.length - 0.5};
  clicks[id] = (point) => chooseSample(byGroup[point.pointNumber[1]]);
  return draw(id, [
    {type: "heatmap", x, y: range(count), z, zmin, zmax, hovertext, colorscale: VIRIDIS, showscale: true, colorbar: colourBar(id, "Correlation")},
    {type: "heatmap", x, y: [0], ...strip, colorscale: steps(groups.map((group) => group.colour)), showscale: false, yaxis: "y2"},
  ], {
    height: side + namesHeight + 20, xaxis: namesAxis(byGroup),
    yaxis: {domain: [0, 0.955], range: [count - 0.5, -0.5], tickvals: named, ticktext: named.map((k) => x[k]), tickfont: {size: 10}, showgrid: false},
    yaxis2: {domain: [0.965, 1], range: [-0.5, 0.5], visible: false, fixedrange: true},
  });
}

fill(byId("chosen-sample"), samples.name, ["None"]);
byId("chosen-sample").onchange = ({target: {value}}) => chooseSample(value === "" ? null : +value);

const sampleTable = table("sample-table", [nameColumn, ...sampleColumns], {rows: () => everySample, chosen: () => chosenSample, choose: chooseSample});
view(["sample"], sampleTable.mark);

const [acrossMenu, upMenu] = [byId("samples-across"), byId("samples-up")];
const scatter = () => drawSamples("samples-chart", sampleColumns[acrossMenu.value], sampleColumns[upMenu.value], 400);
[[acrossMenu, "PC1", "Mean depth"], [upMenu, "PC2", "Mean methylation"]].forEach(([menu, best, otherwise]) => {
  fill(menu, sampleColumns.map((column) => column.title));
  Object.assign(menu, {value: columnNamed(columnNamed("PC2") < 0 ? otherwise : best), onchange: scatter});
});
for (const button of document.querySelectorAll("[data-across]")) {
  button.onclick = () => {
    [acrossMenu.value, upMenu.value] = [button.dataset.across, button.dataset.up];
    byId("samples-chart").closest("figure").scrollIntoView({block: "nearest"});
    scatter();
  };
}
view(["sample"], scatter);
view(["sample"], () => drawCurves("depth-chart", page.depths, page.atLeast, (at, share) => `${share} of sites have at least ${counted(at, "read")}`, {
  xaxis: {title: "Reads", type: "log", tickvals: range(7).flatMap((k) => [1, 3].map((m) => m * 10 ** k)), tickformat: ","},
  yaxis: {title: "Sites with at least that many", tickformat: ".0%", range: [0, 1.02]},
}));
view(["sample"], () => drawCurves("level-chart", page.levelBins, page.histogram, (at, share) => `${share} of its sites are near ${at}`, {
  xaxis: {title: "Methylation", range: [0, 1]}, yaxis: {title: "Covered sites", tickformat: ".0%", rangemode: "tozero"},
}));
if (byId("correlation-chart")) view([], () => drawCorrelation("correlation-chart"));
