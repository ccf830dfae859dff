// The chosen region: each sample's level there and, for the strongest regions, their sites.
const [packedLevels, packedReads, siteMethylated, siteReads] = await Promise.all(["levels", "reads", "site-methylated", "site-reads"].map(unpackArray));
const cellOf = (row, j) => row * everySample.length + j;
const readsOf = (row, j) => packedReads[cellOf(row, j)] ?? null;
const levelOf = (row, j) => (packedLevels[cellOf(row, j)] ? (packedLevels[cellOf(row, j)] - 1) / 10 ** regions.decimals : null);
const levelText = (level) => level?.toFixed(regions.decimals) ?? "–";

function describeRegion(row) {
  byId("region-title").textContent = `${whole(row + 1)}. ${placeOf(row)}`;
  const interval = ["diff.lower", "diff.upper"].map(regionColumn).filter((column) => column?.values[row] != null);
  const leftOut = [...interval, ...regions.columns.filter(({name}) => /^(reads|covered)/.test(name)), ...(isBlock(row) ? ["feature", "distance"].map(regionColumn) : [])];
  const facts = regions.columns.filter((column) => column.values[row] !== null && !leftOut.includes(column)).map((column) => [column.title, shown(column, row)]);
  if (interval.length) facts.splice(1, 0, ["95% interval", interval.map((end) => shown(end, row)).join(" to ")]);
  if (genesOf(row).length) facts.push([genesOf(row).length > 1 ? `${whole(genesOf(row).length)} genes` : "Gene", genesOf(row).join(", ")]);
  byId("region-facts").innerHTML = facts.map(([title, value]) => `<div><dt>${plain(title)}</dt><dd>${plain(value)}</dd></div>`).join("");
}

function geneTraces({genes, geneCount, left, right}, pixels) {
  const lanes = [], traces = [], annotations = [], perPixel = (right - left) / pixels;
  let leftOut = geneCount - genes.length;
  for (const {name, start, end, strand, exons} of genes) {
    const text = `${strand === "-" ? "← " : ""}${clipped(name, 20)}${strand === "+" ? " →" : ""}`, room = 7 * text.length * perPixel;
    const from = Math.max(start, left), label = Math.min(from, right - room), free = lanes.findIndex((edge) => edge < label);
    const lane = free < 0 ? lanes.length : free;
    if (lane >= 4) {
      leftOut++;
      continue;
    }
    lanes[lane] = Math.max(end, label + room) + 8 * perPixel;
    const line = (x, width) => ({x, y: x.map(() => lane), mode: "lines", line: {color: MUTED, width}, yaxis: "y2", showlegend: false});
    traces.push({...line([from, Math.min(end, right)], 1.5), hovertext: tip(name)}, line(exons.flatMap(([a, b]) => [a - 0.5, b + 0.5, null]), 8));
    annotations.push({x: label, y: lane, yref: "y2", text: `<i>${plain(text)}</i>`, xanchor: "left", yshift: 12, showarrow: false, font: {size: 11}});
  }
  return {traces, annotations, lanes: lanes.length, leftOut};
}

function drawSites(id, row) {
  const sites = regions.sites[row], {pos, offset, left, right, pooled} = sites, name = chromosomes.name[regions.chr[row]];
  const cells = (j) => pos.map((at, i) => ({j, at, n: siteReads[offset + j * pos.length + i], x: siteMethylated[offset + j * pos.length + i]})).filter(({n}) => n);
  const all = everySample.map(cells), depths = all.flat().map(({n}) => n).sort((a, b) => a - b), deep = depths[Math.floor(0.9 * depths.length)];
  const points = (some) => ({x: some.map(({at}) => at), y: some.map(({x, n}) => x / n)});
  const traces = largestFirst.map((k) => {
    const some = members(k).flatMap((j) => all[j]), crowd = Math.sqrt((some.length * 900) / byId(id).clientWidth);
    const size = Math.min(Math.max(150 / crowd, 5), 9), opacity = Math.min(Math.max(14 / crowd, 0.3), 0.75);
    return {
      ...points(some), mode: "markers", ...legendEntry(k), showlegend: false, customdata: some.map(({j}) => j),
      marker: {color: groups[k].colour, symbol: groups[k].symbol, opacity, line: {width: 0}, size: some.map(({n}) => size * Math.sqrt(Math.min(Math.max(n / deep, 0.15), 1)))},
      hovertext: some.map(({j, at, x, n}) => sampleTip(j, `${pooled ? "Around " : ""}${name}:${whole(at)}`, `${whole(x)} of ${counted(n, "read")} methylated`)),
    };
  });
  for (const k of largestFirst.filter((k) => sites.lines[k])) {
    const [x, y] = sites.lines[k], line = {x, y, mode: "lines", ...legendEntry(k)};
    traces.push({...line, line: {color: "#fff", width: 4}, opacity: 0.8, showlegend: false}, {...line, line: {color: groups[k].colour, width: 2}});
  }
  if (chosenSample !== null) {
    traces.push({...points(all[chosenSample]), name: plain(samples.short[chosenSample]), mode: "lines+markers", line: {color: INK, width: 1}, marker: {size: 4}});
  }
  const genes = geneTraces(sites, byId(id).clientWidth - 70), below = genes.lanes && 30 * genes.lanes + 10, height = 350 + below;
  const remarks = [pooled && `sites pooled over ${whole(pooled)} bp`, genes.leftOut && `${counted(genes.leftOut, "gene")} not drawn`].filter(Boolean);
  clicks[id] = (point) => point.customdata !== undefined && chooseSample(point.customdata);
  return draw(id, [...traces, ...genes.traces], {
    height, annotations: genes.annotations,
    shapes: [{type: "rect", x0: regions.start[row] - 0.5, x1: regions.end[row] + 0.5, yref: "paper", y0: 0, y1: 1, fillcolor: SHADE, line: {width: 0}, layer: "below"}],
    xaxis: {
      title: `${clipped(name, 24)} (${remarks.join("; ") || "bp"})`, range: [left - 0.5, right + 0.5], tickformat: ",d", tickangle: 0,
      dtick: roundStep((right - left) / (narrow(id) ? 3.3 : 7), [1, 2, 3, 5, 10]), tick0: 0, showgrid: false, anchor: below ? "y2" : "y", showline: true,
    },
    yaxis: {title: "Methylation", range: [-0.05, 1.05], dtick: 0.25, fixedrange: true, domain: [below / (height - 80), 1]},
    ...(below && {yaxis2: {domain: [0, below / (height - 80)], range: [genes.lanes - 0.6, -0.9], visible: false, fixedrange: true}}),
  });
}

if (everyRegion.length) {
  const level = {title: "Methylation", kind: "number", values: [], range: [-0.08, 1.1]}, reads = {title: "Reads", kind: "number", values: []};
  level.html = (j) => `<span class="bar" style="--share: ${100 * level.values[j]}%">${levelText(level.values[j])}</span>`;
  const fetchRegion = () => {
    [level.values, reads.values] = [levelOf, readsOf].map((of) => everySample.map((j) => of(chosenRegion, j)));
  };
  fetchRegion();
  const levelTable = table("region-samples", [nameColumn, level, reads, groupColumn], {rows: () => byGroup, chosen: () => chosenSample, choose: chooseSample});
  const menu = byId("region-across"), drawLevels = () => drawSamples("region-levels", sampleColumns[menu.value], level);
  fill(menu, sampleColumns.map((column) => column.title));
  Object.assign(menu, {value: page.testedColumn, onchange: drawLevels});
  view(["region"], () => {
    fetchRegion();
    describeRegion(chosenRegion);
    levelTable.draw();
  });
  view(["sample"], levelTable.mark);
  view(["region", "sample"], drawLevels);
  view(["region", "sample"], () => {
    const held = chosenRegion in regions.sites;
    byId("region-sites").closest("figure").hidden = !held;
    byId("no-sites").hidden = held;
    const place = placeOf(chosenRegion).replace(/[\d,-]+$/, (digits) => digits.replaceAll(",", ""));
    byId("plot-command").textContent = `gpudss plot DIR ${/^[\w.][\w.:-]*$/.test(place) ? place : `'${place.replaceAll("'", "'\\''")}'`}`;
    return held && drawSites("region-sites", chosenRegion);
  });
}
