// Canvas rendering of a map, shared by the small maps, the interactive map and saved images.

const PIXEL_RATIO = 2;
const MAX_LEGEND_ENTRIES = 24;

// Return the view that shows `extent` in a frame. A view has the frame's size, its center on the grid, and pixels per grid cell.
function fitView([left, bottom, right, top], width, height, padding = 8) {
  const scale = Math.min((width - 2 * padding) / (right - left || 1), (height - 2 * padding) / (top - bottom || 1));
  return { width, height, x: (left + right) / 2, y: (bottom + top) / 2, scale };
}

const convertToPixels = (view, x, y) => [view.width / 2 + (x - view.x) * view.scale, view.height / 2 - (y - view.y) * view.scale];
const convertToGrid = (view, left, top) => [view.x + (left - view.width / 2) / view.scale, view.y - (top - view.height / 2) / view.scale];

function listRowsInView(set, view) {
  const [left, top] = convertToGrid(view, 0, 0), [right, bottom] = convertToGrid(view, view.width, view.height), rows = [];
  set.bounds.forEach((bounds, row) => {
    if (bounds[2] >= left && bounds[0] <= right && bounds[3] >= bottom && bounds[1] <= top) rows.push(row);
  });
  return rows;
}

// Return the pattern tile of a value state. Its strokes are dark with a light casing, to show on any fill.
function createPatternTile({ strokes }, spacing = 7) {
  const side = spacing * PIXEL_RATIO, tile = Object.assign(document.createElement("canvas"), { width: side, height: side });
  const context = tile.getContext("2d");
  for (const [x0, y0, x1, y1] of strokes) {
    context.moveTo(x0 * side, y0 * side);
    context.lineTo(x1 * side, y1 * side);
  }
  const isDot = strokes[0][0] > 0 && strokes[0][1] > 0;
  for (const [color, width] of [["#ffffffa0", isDot ? 2.8 : 1.6], ["#222222c0", isDot ? 1.6 : 0.6]]) {
    Object.assign(context, { strokeStyle: color, lineWidth: width * PIXEL_RATIO }).stroke();
  }
  return tile;
}

// Draw `scene` on `canvas`. It has `view` and `layer`, and optionally `overlay`, `selection`, `pixelRatio`,
// `maxPlaceLabels` and `reservedBoxes`, which labels avoid.
function paintMap(canvas, maps, scene) {
  const { view, layer, overlay, selection } = scene, pixelRatio = scene.pixelRatio ?? PIXEL_RATIO;
  Object.assign(canvas, { width: Math.round(view.width * pixelRatio), height: Math.round(view.height * pixelRatio) });
  const context = canvas.getContext("2d");
  context.scale(pixelRatio, pixelRatio);
  context.fillStyle = "#fff";
  context.fillRect(0, 0, view.width, view.height);
  context.lineJoin = "round";
  context.save();
  context.transform(view.scale, 0, 0, -view.scale, ...convertToPixels(view, 0, 0));
  const strokeRows = (set, rows, color, width) => {
    Object.assign(context, { strokeStyle: color, lineWidth: width / view.scale });
    for (const row of rows) context.stroke(getRowPath(set, row, view, 6));
  };
  paintFills(context, layer.set ?? maps, layer, view, pixelRatio);
  if (layer.neighbor) paintEdges(context, maps, layer, view);
  if (maps.counties?.ids.length > 1 && !layer.area_set) {
    const rows = listRowsInView(maps.counties, view);
    strokeRows(maps.counties, rows, "#3c4650", rows.length > 200 ? 0.15 : view.width > 500 ? 1 : 0.7);
  }
  if (overlay) {
    const rows = listRowsInView(overlay, view);
    strokeRows(overlay, rows, "#ffffffa0", 2.6);
    strokeRows(overlay, rows, "#5b1a6e", 1.2);
  }
  if (selection) {
    strokeRows(selection.set, [selection.row], "#fff", 6);
    strokeRows(selection.set, [selection.row], "#e4002b", 3);
  }
  context.restore();
  paintLabels(context, maps, scene, [paintScaleBar(context, maps, view), ...scene.reservedBoxes ?? []]);
}

// Return the polygon of `row`, or for a point a circle of `radius` pixels.
function getRowPath(set, row, view, radius) {
  if (set.paths[row]) return set.paths[row];
  const circle = new Path2D();
  circle.arc(...set.getCenter(row), radius / view.scale, 0, 2 * Math.PI);
  return circle;
}

function paintFills(context, set, layer, view, pixelRatio) {
  const rows = listRowsInView(set, view), pixel = 1 / view.scale, radius = rows.length > 500 ? 2.5 : 4;
  // With fewer pixels per row, borders would hide the fill colors.
  const hasBorders = view.width * view.height / rows.length > 250;
  const patternTransform = context.getTransform().inverse().scale(pixelRatio / PIXEL_RATIO);
  const patterns = VALUE_STATES.map((state) => context.createPattern(createPatternTile(state, set.name ? 10 : 7), "repeat"));
  for (const pattern of patterns) pattern.setTransform(patternTransform);
  context.lineWidth = (set.name ? 0.9 : 0.4) * pixel;
  for (const row of rows) {
    const color = context.fillStyle = layer.neighbor ? "#ececec" : layer.legend[layer.codes[row]][0];
    const [left, bottom, right, top] = set.bounds[row];
    if (set.paths[row] && Math.max(right - left, top - bottom) < 1.5 * pixel) {
      context.fillRect(left, bottom, right - left + pixel / 4, top - bottom + pixel / 4);
      continue;
    }
    const path = getRowPath(set, row, view, radius), bits = getStateBits(layer, row) & ~layer.commonBits;
    context.fill(path);
    VALUE_STATES.forEach(({ bit }, index) => {
      if (bits & bit) Object.assign(context, { fillStyle: patterns[index] }).fill(path);
    });
    context.strokeStyle = !set.paths[row] || set.name ? "#0008" : hasBorders ? "#0004" : color;
    context.stroke(path);
  }
}

function paintEdges(context, maps, layer, view) {
  context.lineWidth = (layer.unit ? 1.1 : 0.5) / view.scale;
  layer.geoid.forEach((row, edge) => {
    context.strokeStyle = layer.legend[layer.codes[edge]][0];
    context.beginPath();
    context.moveTo(...maps.getCenter(row));
    context.lineTo(...maps.getCenter(layer.neighbor[edge]));
    context.stroke();
  });
}

// Draw the names of the largest places, then of areas and counties, then of other places. Omit any that would overlap.
function paintLabels(context, maps, { view, layer, overlay, maxPlaceLabels = 14 }, boxes) {
  Object.assign(context, { textAlign: "center", textBaseline: "middle", strokeStyle: "#ffffffe8", lineWidth: 3.5 });
  const paintLabel = (text, [x, y], font, color) => {
    context.font = `${font} ${FONT_FAMILY}`;
    const [left, top] = convertToPixels(view, x, y), halfWidth = context.measureText(text).width / 2 + 3;
    const box = [left - halfWidth, top - 8, left + halfWidth, top + 8];
    if (box[0] < 0 || box[1] < 0 || box[2] > view.width || box[3] > view.height) return false;
    if (boxes.some((other) => box[0] < other[2] && other[0] < box[2] && box[1] < other[3] && other[1] < box[3])) return false;
    boxes.push(box);
    context.fillStyle = color;
    context.strokeText(text, left, top);
    context.fillText(text, left, top);
    return true;
  };
  const getPixelSize = (set, row) => Math.max(set.bounds[row][2] - set.bounds[row][0], set.bounds[row][3] - set.bounds[row][1]) * view.scale;
  const places = maps.places.filter(([, x, y]) => Math.abs(x - view.x) < view.width / 2 / view.scale && Math.abs(y - view.y) < view.height / 2 / view.scale);
  const paintPlaces = (start, end) => places.slice(start, end).forEach(([name, ...point]) => paintLabel(name, point, "600 11px", TEXT_COLOR));
  // On a map of areas, their own names come first.
  const leadingPlaceCount = layer.area_set ? 0 : Math.min(5, maxPlaceLabels), areas = layer.area_set ? layer.set : overlay;
  paintPlaces(0, leadingPlaceCount);
  if (areas && areas !== maps.counties && areas.name !== "comparison") {
    for (const row of listRowsInView(areas, view)) {
      const text = areas.names[row] || areas.ids[row];
      if (getPixelSize(areas, row) > 8 + 4 * text.length) paintLabel(text, areas.getCenter(row), "700 11px", "#5b1a6e");
    }
  }
  const counties = maps.counties, countyRows = counties && view.width > 340 && maxPlaceLabels > 4 ? listRowsInView(counties, view) : [];
  for (const row of countyRows.filter((row) => counties.names[row] && getPixelSize(counties, row) > 70)) {
    listLabelAnchors(counties, row, view).some((point) => paintLabel(counties.names[row].toUpperCase(), point, "italic 10px", TEXT_COLOR));
  }
  paintPlaces(leadingPlaceCount, maxPlaceLabels);
}

// Return points of a regular grid that are inside both `row` and the view, nearest to their mean first.
function listLabelAnchors(set, row, view) {
  const [viewLeft, viewTop] = convertToGrid(view, 0, 0), [viewRight, viewBottom] = convertToGrid(view, view.width, view.height);
  const bounds = set.bounds[row], points = [], steps = 12;
  const left = Math.max(bounds[0], viewLeft), bottom = Math.max(bounds[1], viewBottom);
  const width = Math.min(bounds[2], viewRight) - left, height = Math.min(bounds[3], viewTop) - bottom;
  for (let index = 0; index < steps ** 2; index++) {
    const point = [left + width * (index % steps + 0.5) / steps, bottom + height * (Math.floor(index / steps) + 0.5) / steps];
    if (containsPoint(set, row, ...point)) points.push(point);
  }
  if (points.length / steps ** 2 * width * height * view.scale ** 2 < 1500) return [];
  const mean = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
  const getDistance = ([x, y]) => Math.hypot(x - mean[0], y - mean[1]);
  return points.sort((a, b) => getDistance(a) - getDistance(b)).slice(0, Math.ceil(points.length / 2));
}

// Return the largest distance of the form 1, 2 or 5 times a power of ten that is at most `distance`.
function roundDistance(distance) {
  const power = 10 ** Math.floor(Math.log10(distance));
  return Number((power * ([5, 2].find((multiple) => multiple * power <= distance) ?? 1)).toPrecision(1));
}

// Draw the bar in the bottom corner that has fewer tracts, and return its box.
function paintScaleBar(context, maps, view) {
  // A single point has no scale.
  if (!maps.size.some(Boolean)) return [0, 0, 0, 0];
  Object.assign(context, { font: `10px ${FONT_FAMILY}`, textAlign: "left", textBaseline: "middle" });
  const bars = [["mi", 1.609344], ["km", 1]].map(([unit, kilometers]) => {
    const pixelsPerUnit = kilometers * maps.km * view.scale, distance = roundDistance(view.width / 5 / pixelsPerUnit);
    return { text: `${formatCount(distance)} ${unit}`, length: distance * pixelsPerUnit };
  });
  const width = Math.max(...bars.map(({ text, length }) => length + context.measureText(text).width)) + 16, height = 30;
  const countRows = (left) => {
    const [x, y] = convertToGrid(view, left + width / 2, view.height - height / 2);
    return listRowsInView(maps, { x, y, width, height, scale: view.scale }).length;
  };
  const left = countRows(0) <= countRows(view.width - width) ? 0 : view.width - width;
  context.fillStyle = "#ffffffd0";
  context.fillRect(left, view.height - height, width, height);
  context.fillStyle = TEXT_COLOR;
  bars.forEach(({ text, length }, index) => {
    const top = view.height - 21 + 12 * index;
    context.fillRect(left + 6, top - 1, length, 2);
    context.fillText(text, left + length + 10, top);
  });
  return [left, view.height - height, left + width, view.height];
}

// Return the legend of `scene`: its `unit`, and `entries` that have a `label` and usually a swatch `url`.
function buildLegend(maps, { layer, overlay, selection }) {
  const createSwatch = (paint) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 14 * PIXEL_RATIO, height: 14 * PIXEL_RATIO });
    paint(canvas.getContext("2d"), canvas.width);
    return canvas.toDataURL();
  };
  const createFill = (color, state) => createSwatch((context, side) => {
    Object.assign(context, { fillStyle: color }).fillRect(0, 0, side, side);
    if (state) Object.assign(context, { fillStyle: context.createPattern(createPatternTile(state), "repeat") }).fillRect(0, 0, side, side);
    Object.assign(context, { strokeStyle: "#0005", lineWidth: 2 }).strokeRect(0, 0, side, side);
  });
  const createLine = (color, width) => createSwatch((context, side) => Object.assign(context, { fillStyle: color }).fillRect(0, (side - width) / 2, side, width));
  const entries = layer.legend.slice(0, MAX_LEGEND_ENTRIES).map(([color, label]) => ({ label, url: createFill(color) }));
  if (layer.legend.length > MAX_LEGEND_ENTRIES) entries.push({ label: `and ${layer.legend.length - MAX_LEGEND_ENTRIES} more` });
  const bits = layer.states?.reduce((union, _, row) => union | getStateBits(layer, row), 0);
  for (const state of VALUE_STATES.filter(({ bit }) => bits & bit)) {
    const isCommon = layer.commonBits & state.bit;
    entries.push(isCommon ? { label: state.label.startsWith("not ") ? `No value is ${state.label.slice(4)}.` : `All values are ${state.label}.` } : { label: state.label, url: createFill("#d5d9de", state) });
  }
  if (maps.counties?.ids.length > 1 && !layer.area_set) entries.push({ label: "county line", url: createLine("#3c4650", 2) });
  if (overlay) entries.push({ label: overlay.label, url: createLine("#5b1a6e", 3) });
  if (selection) entries.push({ label: formatRowName(selection.set, selection.row), url: createLine("#e4002b", 6) });
  return { unit: layer.unit, entries };
}

function fillLegend(container, { unit, entries }) {
  container.replaceChildren();
  if (unit) appendElement("b", unit, container);
  for (const { label, url } of entries) {
    const entry = appendElement("span", "", container);
    if (url) appendElement("i", "", entry).style.backgroundImage = `url(${url})`;
    entry.append(label);
  }
}

// Return a sentence on the rows of the scene's layer that are outside its view, or "".
function describeOmittedRows(maps, { view, layer }) {
  const set = layer.set ?? maps, count = set.ids.length - listRowsInView(set, view).length;
  return count ? `Outside this view: ${formatCount(count)} of ${formatCount(set.ids.length)} ${set.label}.` : "";
}

function buildFigureScene(maps, spec, width, maxHeight) {
  const [left, bottom, right, top] = maps.extent;
  const height = Math.round(Math.min(maxHeight, Math.max(140, width * (top - bottom || 1) / (right - left || 1) + 16)));
  return { view: fitView(maps.extent, width, height), layer: spec.edges ?? maps.layers[spec.layer], maxPlaceLabels: width > 500 ? 14 : 4 };
}

function drawSmallMap(container, maps, spec, openLayer) {
  const scene = buildFigureScene(maps, spec, container.clientWidth, 360), canvas = appendElement("canvas", "", container);
  paintMap(canvas, maps, scene);
  const legend = buildLegend(maps, scene), omitted = describeOmittedRows(maps, scene);
  fillLegend(appendElement("div", "", container, { className: "legend" }), legend);
  if (omitted) appendElement("div", omitted, container, { className: "note omitted" });
  if (!spec.edges) Object.assign(canvas, { className: "clickable", title: "Open in the interactive map", onclick: () => openLayer(spec.layer) });
}
