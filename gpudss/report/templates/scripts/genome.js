// The regions along the genome, over a sample of the tested sites. Chromosomes lie end to end on one axis.
const origins = [];  // where each chromosome's position 0 falls
const genomeGap = sum(chromosomes.last.map((last, c) => last - chromosomes.first[c] + 1)) * Math.min(0.004, 0.1 / chromosomes.name.length);
const genomeEnd = chromosomes.first.reduce((at, first, c) => {
  origins.push(at - first);
  return origins[c] + chromosomes.last[c] + 1 + genomeGap;
}, 0);
const spanOf = (c) => [origins[c] + chromosomes.first[c], origins[c] + chromosomes.last[c]];

// Each chromosome that has room is named, and one that has more room gets coordinates.
function genomeTicks([low, high], pixels) {
  const perPixel = (high - low) / pixels, ticks = [];
  const inView = range(origins.length).map((c) => [c, Math.max(spanOf(c)[0], low), Math.min(spanOf(c)[1], high)]).filter(([, from, to]) => from <= to);
  for (const [c, from, to] of inView) {
    const name = clipped(chromosomes.name[c], 14), step = roundStep(85 * perPixel);
    const [unit, size] = step >= 1e5 ? ["Mb", 1e6] : step >= 100 ? ["kb", 1e3] : ["bp", 1];
    if (to - from > 1.5 * step || inView.length === 1) {
      for (let at = Math.ceil((from - origins[c]) / step) * step; origins[c] + at <= to; at += step) {
        ticks.push([origins[c] + at, `${whole(at / size)} ${unit}<br>${plain(name)}`, 75]);
      }
    } else if (to - from > 4 * perPixel) {
      const text = inView.length * 50 < pixels ? name : name.replace(/^chr(?=.)/, "");
      ticks.push([(from + to) / 2, plain(text), 7 * text.length + 6]);
    }
  }
  let edge = -Infinity;
  const kept = ticks.filter(([at, , width]) => at - (width * perPixel) / 2 >= edge && (edge = at + (width * perPixel) / 2, true));
  return {tickvals: kept.map(([at]) => at), ticktext: kept.map(([, text]) => text)};
}

function drawGenome(id, zoom) {
  const {chr, start, end} = wantedPlace ?? {}, [from, to] = wantedPlace ? spanOf(chr) : [0, genomeEnd - genomeGap];
  const asked = wantedPlace ? [Math.max(origins[chr] + start - 5000, from), Math.min(origins[chr] + end + 5000, to)] : [from, to];
  const [near, far] = asked[0] < asked[1] ? asked : [from, to], slack = 0.01 * (far - near) + 1;
  const [low, high] = zoom ?? [near - slack, far + slack], pixels = byId(id).clientWidth - 70, {tested, height} = page.genome;
  const yRange = extent([0, ...extent(height.values), ...extent(tested.value)].filter(Number.isFinite)), tall = yRange[1] - yRange[0] || 1;
  // Of points that would cover each other, the first is drawn.
  const visible = (rows, x, y) => {
    const taken = new Set();
    const free = (row) => taken.size < taken.add(Math.round(((x(row) - low) / (high - low)) * pixels / 3) * 1000 + Math.round((y[row] / tall) * 80)).size;
    const kept = rows.filter((row) => y[row] !== null && x(row) >= low && x(row) <= high && free(row));
    return {x: kept.map(x), y: kept.map((row) => y[row]), customdata: kept, mode: "markers"};
  };
  const traces = ["#aeb6bf", "#d3d8de"].map((color, odd) => {
    const points = visible(range(tested.pos.length).filter((k) => tested.chr[k] % 2 === odd), (k) => origins[tested.chr[k]] + tested.pos[k], tested.value);
    const hovertext = points.customdata.map((k) => tip(`${chromosomes.name[tested.chr[k]]}:${whole(tested.pos[k])}`, `${height.title}: ${number(tested.value[k])}`));
    const hoverinfo = matching.length ? "skip" : "text";  // or a site would take the pointer from the region over it
    return {...points, hovertext, hoverinfo, marker: {color, size: 3}, name: "Tested", legendgroup: "tested", legendrank: 2000, showlegend: !odd};
  });
  const middle = (row) => origins[regions.chr[row]] + (regions.start[row] + regions.end[row]) / 2;
  page.sides.forEach(({label, short, colour: color, symbol}) => {
    const points = visible(matching.filter((row) => !direction || direction.values[row] === label), middle, height.values);
    const hovertext = points.customdata.map((row) => regionTip(row, `${height.title}: ${number(height.values[row])}`));
    const wide = points.customdata.filter((row) => ((regions.end[row] - regions.start[row]) / (high - low)) * pixels > 6);
    const x = wide.flatMap((row) => [origins[regions.chr[row]] + regions.start[row], origins[regions.chr[row]] + regions.end[row], null]);
    traces.push(
      {x, y: wide.flatMap((row) => [height.values[row], height.values[row], null]), mode: "lines", line: {color, width: 3}, legendgroup: short, showlegend: false},
      {...points, hovertext, meta: "regions", name: plain(short), legendgroup: short, marker: {color, symbol, size: points.x.length > 500 ? 4 : 7}},
    );
  });
  clicks[id] = (point) => point.data.meta === "regions" && chooseRegion(point.customdata);
  return draw(id, traces, {
    xaxis: {title: "Chromosome and position", range: [low, high], ...genomeTicks([low, high], pixels), tickangle: 0, showgrid: false, showline: true},
    yaxis: {title: clipped(height.title, 36), range: [yRange[0] - 0.05 * tall, yRange[1] + 0.05 * tall], zeroline: true, zerolinecolor: MUTED, fixedrange: true},
  });
}

if (byId("genome")) {
  let listening = false;
  view(["place"], async () => {
    await drawGenome("genome");
    if (listening) return;
    listening = true;
    byId("genome").on("plotly_relayout", (to) => "xaxis.range[0]" in to && drawGenome("genome", [to["xaxis.range[0]"], to["xaxis.range[1]"]]));
    byId("genome").on("plotly_doubleclick", () => setTimeout(() => drawGenome("genome")));
  });
}
