// The p-values, and where the regions lie.
const CHANCE = {mode: "lines", line: {color: MUTED, dash: "dash", width: 1}};

if (page.pvalues) {
  const {shares, expected, observed} = page.pvalues, width = 1 / shares.length, {colour: color} = page.sides[0];
  const hovertext = shares.map((share, k) => `${percent(share)} have p from ${number(k * width)} to ${number((k + 1) * width)}`);
  view([], () => draw("pvalue-chart", [
    {type: "bar", x: shares.map((_, k) => (k + 0.5) * width), y: shares, hovertext, marker: {color}}, {x: [0, 1], y: [width, width], ...CHANCE},
  ], {height: 280, showlegend: false, bargap: 0.08, xaxis: {title: "p-value", range: [0, 1]}, yaxis: {title: `Tested ${page.units}`, tickformat: "~%"}}));
  const reach = [0, Math.max(...expected)];
  view([], () => draw("qq-chart", [
    {x: expected, y: observed, mode: "markers", marker: {color, size: 4}, hovertext: expected.map((x, k) => `Expected ${number(x)}, observed ${number(observed[k])}`)},
    {x: reach, y: reach, ...CHANCE},
  ], {height: 280, showlegend: false, xaxis: {title: "Expected −log₁₀ p", rangemode: "tozero"}, yaxis: {title: "Observed −log₁₀ p", rangemode: "tozero"}}));
}

if (page.enrichment) {
  const {features, short, sets} = page.enrichment, floor = 1 / 64;  // a share of none is drawn at the floor
  const drawn = (fold) => (fold === null ? null : Math.max(fold, floor));
  const traces = sets.map(({label, short: name, colour: color, symbol, fold, low, high}, k) => ({
    x: fold.map(drawn), y: features.map((_, f) => f + 0.7 * ((k + 0.5) / sets.length - 0.5)), name: plain(name), mode: "markers", marker: {color, symbol, size: 8},
    error_x: {array: fold.map((x, f) => drawn(high[f]) - drawn(x)), arrayminus: fold.map((x, f) => drawn(x) - drawn(low[f])), color, thickness: 1.2, width: 0},
    hovertext: features.map((feature, f) => tip(feature, label, `${number(fold[f])} times the background (${number(low[f])} to ${number(high[f])})`)),
  }));
  const [least, most] = extent([0.5, 2, ...sets.flatMap(({low, high}) => [...low, ...high].map(drawn))]);
  const powers = range(21).map((k) => 2 ** (k - 6)).filter((_, k) => most / least < 20 || k % 2 === 0), rows = range(features.length);
  view([], () => draw("enrichment-chart", [{x: [1, 1], y: [-0.5, features.length - 0.5], ...CHANCE, showlegend: false}, ...traces], {
    height: 130 + features.length * (14 + 9 * sets.length), showlegend: true,
    xaxis: {title: "Times the background", type: "log", range: [Math.log10(least / 1.2), Math.log10(most * 1.2)], tickangle: 0, tickvals: powers, ticktext: powers.map((x) => (x < 1 ? `${x === floor ? "≤" : ""}1/${1 / x}` : `${x}`))},
    yaxis: {range: [features.length - 0.5, -0.5], tickvals: rows, ticktext: short.map(plain), showgrid: false, fixedrange: true},
    shapes: rows.filter((f) => f % 2).map((f) => ({type: "rect", xref: "paper", x0: 0, x1: 1, y0: f - 0.5, y1: f + 0.5, fillcolor: "#f5f7f9", line: {width: 0}, layer: "below"})),
  }));
}
