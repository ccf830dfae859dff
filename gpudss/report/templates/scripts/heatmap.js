// The table's first regions by the samples, under a strip for each covariate.
const HEATMAP_ROWS = 50, STRIP_COLOURS = ["#44aa99", "#882255", "#ddcc77", "#332288", "#88ccee", "#999933", "#cc6677", "#117733", "#aa4499", "#777777"];
const DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f7f7f7"], [0.75, "#f4a582"], [1, "#b2182b"]];

// The strips of `columns`, with a legend entry for each level. No two named levels share a colour, as far as colours last.
function stripTraces(columns, order) {
  let used = 0;
  return columns.flatMap((column, k) => {
    const strip = {
      type: "heatmap", x: axisNames(order), y: [k], yaxis: "y2", showscale: false,
      hovertext: [order.map((j) => sampleTip(j, column !== groupColumn && `${column.title}: ${shown(column, j)}`))],
    };
    if (isNumeric(column)) {
      const [zmin, zmax] = extent(column.values);
      return [{...strip, z: [order.map((j) => column.values[j])], zmin, zmax, colorscale: [[0, "#e8ebee"], [1, INK]]}];
    }
    const colours = column.levels.map((_, at) => (column === groupColumn ? groups[at].colour : STRIP_COLOURS[used++ % STRIP_COLOURS.length]));
    const z = [order.map((j) => (column.values[j] === null ? null : column.levels.indexOf(column.values[j])))];
    const entries = column.levels.length > 8 ? [] : column.short.map((level, at) => ({
      x: [null], y: [null], mode: "markers", marker: {color: colours[at], symbol: "square"},
      name: plain(column === groupColumn ? level : `${clipped(column.title, 14)}: ${level}`),
    }));
    return [{...strip, z, zmin: -0.5, zmax: colours.length - 0.5, colorscale: steps(colours)}, ...entries];
  });
}

function drawHeatmap(id) {
  const side = (row) => direction?.levels.indexOf(direction.values[row]) ?? 0;
  const rows = listed.slice(0, HEATMAP_ROWS).sort((a, b) => side(a) - side(b));
  byId(id).closest("figure").hidden = !rows.length;
  if (!rows.length) return;
  const {at} = sampleAxis(sampleColumns[byId("heatmap-order").value]), order = [...byGroup].sort((a, b) => at[a] - at[b]);
  const centred = byId("heatmap-centred").checked, levels = rows.map((row) => order.map((j) => levelOf(row, j)));
  const z = !centred ? levels : levels.map((line) => {
    const known = line.filter((level) => level !== null), mean = sum(known) / known.length;
    return line.map((level) => (level === null ? null : level - mean));
  });
  const reach = Math.max(...extent(z.flat()).map(Math.abs)), strips = sampleColumns.filter((column) => column.strip).slice(0, 10);
  const traces = stripTraces(strips, order), legendWidth = sum(traces.map(({name}) => (name ? 45 + 7 * name.length : 0)));
  const body = Math.max(13 * rows.length, 120), top = 14 * strips.length, inner = body + top + 6;
  const label = (row) => `${row + 1}. ${isBlock(row) ? "block" : clipped(genesOf(row)[0] ?? (narrow(id) ? chromosomes.name[regions.chr[row]] : placeOf(row)), narrow(id) ? 9 : 32)}`;
  const rowAxis = (labels, domain) => ({domain, range: [labels.length - 0.5, -0.5], tickvals: range(labels.length), ticktext: labels.map(plain), tickfont: {size: 10}, showgrid: false, fixedrange: true});
  clicks[id] = ({pointNumber: [i, j], data}) => (data.yaxis === "y2" ? chooseSample(order[j]) : chooseRegion(rows[i]));
  return draw(id, [{
    type: "heatmap", x: axisNames(order), y: range(rows.length), z, zmin: centred ? -reach : 0, zmax: centred ? reach : 1,
    colorscale: DIVERGING, showscale: true, colorbar: {...colourBar(id, centred ? "Above the region's mean" : "Methylation"), lenmode: "pixels", len: Math.min(body, 200)},
    hovertext: rows.map((row, i) => order.map((j, k) => `${regionTip(row)}<br>${sampleTip(j, `Methylation: ${levelText(levels[i][k])}`)}`)),
  }, ...traces], {
    height: inner + namesHeight + 20 + 22 * Math.ceil(legendWidth / (byId(id).clientWidth - 140)), plot_bgcolor: "#c9ced4", xaxis: namesAxis(order),
    yaxis: rowAxis(rows.map(label), [0, body / inner]), yaxis2: rowAxis(strips.map(({title}) => clipped(title, 14)), [1 - top / inner, 1]),
  });
}

if (everyRegion.length) {
  const render = () => drawHeatmap("heatmap");
  fill(byId("heatmap-order"), sampleColumns.map((column) => column.title));
  Object.assign(byId("heatmap-order"), {value: page.testedColumn, onchange: render});
  byId("heatmap-centred").onchange = render;
  view(["filter"], render);
}
