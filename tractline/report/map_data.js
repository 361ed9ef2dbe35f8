// The boundaries and layers that maps.py encodes. A "set" is the tracts or one set of areas; a "row" is an index into it.

// The bits are those of ValueState in value_states.py. `strokes` are the segments of a pattern's tile, in units of its side.
const VALUE_STATES = [
  { bit: 1, name: "unreliable", label: "unreliable (large margin of error)", strokes: [[-1, 2, 2, -1], [-1, 1, 1, -1], [0, 2, 2, 0]] },
  { bit: 2, name: "not tested", label: "not tested", strokes: [[0.36, 0.5, 0.64, 0.5]] },
  { bit: 4, name: "approximate", label: "approximate", strokes: [[-1, -1, 2, 2], [-1, 0, 1, 2], [0, -1, 2, 1]] },
  { bit: 8, name: "censored", label: "censored (a bound, or computed from one)", strokes: [[0.5, -1, 0.5, 2]] },
];
const CENSORED_BIT = 8;

function decodeMaps(maps) {
  Object.assign(maps, { name: null, label: maps.noun[1] });
  for (const set of maps.area_sets) set.label = { county: "counties", comparison: "comparison areas" }[set.name] ?? set.name.replaceAll("_", " ");
  maps.sets = [maps, ...maps.area_sets];
  maps.sets.forEach(decodeBoundaries);
  maps.counties = maps.area_sets.find(({ name }) => name === "county");
  for (const layer of maps.layers) {
    layer.set = maps.sets.find(({ name }) => name === layer.area_set);
    layer.formatter = layer.values && createNumberFormatter(layer.values, layer.unit);
    // A state that every value has gets a sentence in the legend, because its pattern would only obscure the colors.
    layer.commonBits = layer.states?.reduce((bits, _, row) => layer.values[row] === null ? bits : bits & getStateBits(layer, row), -1) ?? 0;
  }
}

function decodeBoundaries(set) {
  set.paths = set.ids.map(() => null);
  set.getCenter = (row) => [set.centers[2 * row], set.centers[2 * row + 1]];
  set.bounds = set.ids.map((_, row) => [...set.getCenter(row), ...set.getCenter(row)]);
  let x = 0, y = 0, offset = 0;
  set.lengths.forEach((length, ring) => {
    const row = set.ring_rows[ring], path = set.paths[row] ??= new Path2D(), bounds = set.bounds[row];
    for (let vertex = 0; vertex < length; vertex++) {
      x += set.deltas[offset++];
      y += set.deltas[offset++];
      if (vertex) path.lineTo(x, y); else path.moveTo(x, y);
      if (x < bounds[0]) bounds[0] = x;
      if (y < bounds[1]) bounds[1] = y;
      if (x > bounds[2]) bounds[2] = x;
      if (y > bounds[3]) bounds[3] = y;
    }
  });
}

const hitTestContext = document.createElement("canvas").getContext("2d");

function containsPoint(set, row, x, y, pointRadius = 0) {
  const bounds = set.bounds[row];
  if (!set.paths[row]) return Math.hypot(bounds[0] - x, bounds[1] - y) < pointRadius;
  return bounds[0] <= x && x <= bounds[2] && bounds[1] <= y && y <= bounds[3] && hitTestContext.isPointInPath(set.paths[row], x, y);
}

// Return the last drawn row of `set` at (x, y), or -1.
const findRow = (set, x, y, pointRadius) => set.ids.findLastIndex((_, row) => containsPoint(set, row, x, y, pointRadius));

function formatRowName(set, row) {
  const id = set.ids[row], name = set.names[row];
  if (name && name !== id) return `${name} (${id})`;
  return set.name ? `${capitalizeText(set.label)}: ${id}` : id;
}

const getClassLabel = (layer, row) => layer.legend[layer.codes[row]][1];

// Return the state bits that need a pattern or a word. A value that reads as a bound, such as "250,000+", needs neither.
const getStateBits = (layer, row) => (layer.states?.[row] ?? 0) & ~(layer.texts?.[row] ? CENSORED_BIT : 0);

function listQualifiers(layer, row, bits = getStateBits(layer, row)) {
  const names = VALUE_STATES.filter(({ bit }) => bits & bit).map(({ name }) => name);
  return layer.values && getClassLabel(layer, row) === "not significant" ? ["not significant", ...names] : names;
}

function formatValue(layer, row, formatNumber) {
  const value = layer.values?.[row], margin = layer.margins?.[row];
  if (value == null) return getClassLabel(layer, row);
  return layer.texts[row] ?? (layer.is_signed && value > 0 ? "+" : "") + formatNumber(value) + (margin == null ? "" : ` ± ${formatNumber(margin, value)}`);
}

// Return `current` and the other layers of `set` that every tooltip and the table show.
function listVisibleLayers(maps, set, current) {
  const others = maps.layers.filter((layer) => layer.set === set && layer.in_tooltip && layer !== current);
  return current.set === set ? [current, ...others] : others;
}
