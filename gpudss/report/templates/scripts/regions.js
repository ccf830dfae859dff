// The table of regions and its filters.
const everyRegion = range(regions.start.length), chromosomes = page.chromosomes;
const regionColumn = (name) => regions.columns.find((column) => column.name === name);
const [difference, qvalue, direction, kind, givenName] = ["diff.Methy", "qval", "direction", "kind", "name"].map(regionColumn);
const isBlock = (row) => [kind, regionColumn("feature")].some((column) => column?.values[row] === "block");
const menuColumns = regions.columns.filter(({levels}) => levels);
const placeOf = (row) => `${chromosomes.name[regions.chr[row]]}:${whole(regions.start[row])}-${whole(regions.end[row])}`;
const genesOf = (row) => regions.genes?.[row] ?? [];
const genesText = (row, most) => genesOf(row).slice(0, most).join(", ") + (genesOf(row).length > most ? ` and ${genesOf(row).length - most} more` : "");
const regionTip = (row, ...more) => tip(`${row + 1}. ${placeOf(row)}`, genesText(row, 3), ...more);
let matching = everyRegion, listed = everyRegion, wantedPlace = null;  // `listed` is `matching` in the table's order
let chosenRegion = null;

function chooseRegion(row, {reveal = true} = {}) {
  chosenRegion = row;
  history.replaceState(null, "", `#dmr${row + 1}`);
  if (reveal) byId("region").scrollIntoView({block: byId("region").getBoundingClientRect().top < 0 ? "start" : "nearest"});
  return changed("region");
}

// "chr1", "chr1:1,500" or "chr1:1,000-2,000", in any case, with or without "chr", and with spaces for the marks.
function parsePlace(text) {
  const bare = (name) => name.toLowerCase().replace(/^chr/, "");
  const find = (name) => (chromosomes.name.includes(name) ? chromosomes.name.indexOf(name) : chromosomes.name.findIndex((own) => bare(own) === bare(name)));
  if (find(text) >= 0) return {chr: find(text), start: 1, end: Infinity};
  const [, name, first, last] = text.match(/^(.+?)[:\s]+(\d[\d,]*)?(?:(?:\s*(?:-|–|\.\.)\s*|\s+)(\d[\d,]*)?)?$/) ?? [];
  if (name === undefined || find(name) < 0) return null;
  const bounds = [first ?? "1", last ?? first ?? "Infinity"].map((digits) => +digits.replaceAll(",", ""));
  return {chr: find(name), start: Math.min(...bounds), end: Math.max(...bounds)};
}

// A name that some region has finds just that gene. Any other is taken as the start of a name.
const lowerGenes = everyRegion.map((row) => [...genesOf(row), ...(regions.otherNames?.[row] ?? []), givenName?.values[row] ?? ""].map((name) => name.toLowerCase()));
const knownGenes = new Set(lowerGenes.flat());
function geneTest(text) {
  const words = knownGenes.has(text) ? [text] : text.split(/[\s,;]+/).filter(Boolean);
  const exact = new Set(words.filter((word) => knownGenes.has(word))), starts = words.filter((word) => !exact.has(word));
  return (row) => lowerGenes[row].some((name) => exact.has(name) || starts.some((word) => name.startsWith(word)));
}

function applyFilters() {
  const wanted = Object.fromEntries([...new FormData(byId("filters"))].map(([name, text]) => [name, text.trim()]));
  const tests = [], complaints = [];
  const limit = (name, example) => {
    const value = Number(wanted[name].replace(",", "."));
    if (!(value >= 0 && value <= 1)) complaints.push(`“${wanted[name]}” is no number from 0 to 1. Give one like ${example}.`);
    return value;
  };
  if (wanted.difference) {
    const least = limit("difference", 0.2);
    tests.push((row) => difference.values[row] !== null && Math.abs(difference.values[row]) >= least);
  }
  if (wanted.q) {
    const most = limit("q", 0.01);
    tests.push((row) => qvalue.values[row] !== null && qvalue.values[row] <= most);
  }
  for (const column of menuColumns.filter(({name}) => wanted[name])) {
    tests.push((row) => column.values[row] === column.levels[wanted[column.name]]);
  }
  if (wanted.gene) tests.push(geneTest(wanted.gene.toLowerCase()));
  wantedPlace = wanted.position ? parsePlace(wanted.position) : null;
  if (wanted.position) {
    const {chr, start, end} = wantedPlace ?? {};
    tests.push((row) => regions.chr[row] === chr && regions.start[row] <= end && regions.end[row] >= start);
    if (!wantedPlace) complaints.push(`“${wanted.position}” is no place in this run. Give one like ${placeOf(0)}.`);
  }
  byId("filter-problem").textContent = complaints.join(" ");
  matching = everyRegion.filter((row) => tests.every((test) => test(row)));
}

function saveRows() {
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : value ?? "NA");
  const head = ["row", "chr", "start", "end", ...regions.columns.map(({title}) => title), ...(regions.genes ? ["Genes"] : [])];
  const lines = listed.map((row) => [
    row + 1, chromosomes.name[regions.chr[row]], regions.start[row], regions.end[row], ...regions.columns.map(({values}) => values[row]),
    ...(regions.genes ? [genesOf(row).join(", ")] : []),
  ]);
  save("regions.csv", "text/csv", `\ufeff${[head, ...lines].map((line) => `${line.map(cell).join(",")}\n`).join("")}`);
}

if (everyRegion.length) {
  const linked = location.hash.match(/^#dmr(\d+)$/)?.[1] - 1;
  chosenRegion = linked in everyRegion ? linked : 0;
  if (linked in everyRegion) byId("region").scrollIntoView();
  const genes = {title: "Genes", kind: "text", values: everyRegion.map((row) => genesOf(row)[0] ?? null), html: (row) => plain(genesText(row, 2))};
  const columns = [
    {title: "#", kind: "number", values: everyRegion.map((row) => row + 1)},
    {title: "Region", kind: "text", values: everyRegion.map((row) => regions.chr[row] * 2 ** 32 + regions.start[row]), html: (row) => plain(placeOf(row))},
    ...regions.columns,
  ];
  if (regions.genes) columns.splice(difference ? 3 : 2, 0, genes);
  const regionTable = table("region-table", columns, {
    rows: () => matching, chosen: () => chosenRegion, choose: chooseRegion,
    sorted(rows) {
      const first = listed === everyRegion, same = rows.length === listed.length && rows.every((row, k) => row === listed[k]);
      listed = rows;
      byId("match-count").textContent = `${rows.length < everyRegion.length ? `${whole(rows.length)} of ` : ""}${counted(everyRegion.length, "region")}`;
      if (!first && !same) changed("filter");
    },
    paging: true, pageLength: 10, lengthMenu: [10, 25, 100], language: {lengthMenu: "_MENU_ rows", emptyTable: "No region matches."},
    layout: {topStart: null, topEnd: null, bottomStart: "pageLength", bottomEnd: {paging: {buttons: 5, firstLast: false}}},
  });
  view(["region"], regionTable.mark);
  for (const column of menuColumns) fill(byId("filters").elements[column.name], column.levels, ["Any"]);
  let pause;
  const refilter = () => {
    clearTimeout(pause);
    document.body.ariaBusy = "true";
    pause = setTimeout(() => {
      applyFilters();
      regionTable.draw();
      if (listed.length && !listed.includes(chosenRegion)) chooseRegion(listed[0], {reveal: false});
      changed("place");
    }, 200);
  };
  Object.assign(byId("filters"), {oninput: refilter, onreset: refilter, onsubmit: () => false});
  byId("save-rows").onclick = saveRows;
}
