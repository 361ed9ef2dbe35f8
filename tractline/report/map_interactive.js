// The interactive map: its layer, view and selection, and the pointer and keyboard input that change them.

const MAX_TOOLTIP_LAYERS = 9;
// A repaint that takes longer is deferred until the input pauses; meanwhile the last image is moved with CSS.
const FRAME_BUDGET_MS = 30;

class InteractiveMap {
  #maps; #table; #paintedView; #repaintTimer;
  #paintDuration = 0;
  #frame = getElement("map");
  #canvas = this.#frame.querySelector("canvas");

  constructor(maps) {
    this.#maps = maps;
    this.#table = new MapTable(maps, (selection) => this.revealRow(selection));
    const overlay = maps.area_sets.find((set) => set.is_user_set);
    this.scene = { view: this.#fitExtent(maps.extent), overlay };
    this.#attachControls();
    this.#attachPointerInput();
    attachSearch(maps, (result) => result.place ? this.#showPlace(result.place) : this.revealRow(result));
    this.setLayer(maps.initial_layer);
    new ResizeObserver(() => this.#resizeView()).observe(this.#frame);
  }

  setLayer(index) {
    const layer = this.scene.layer = this.#maps.layers[index];
    getElement("layer").value = index;
    getElement("map-title").textContent = formatLayerTitle(layer);
    if (getElement("row-set")) getElement("row-set").value = this.#maps.sets.indexOf(layer.set);
    this.#table.setLayer(layer);
    this.#setSelection(this.scene.selection);
  }

  // Select a row, and move the view and the page to it.
  revealRow(selection) {
    const [left, bottom, right, top] = selection.set.bounds[selection.row];
    const margin = Math.max(right - left, top - bottom) * (selection.set.name ? 0.3 : 2) || Math.max(...this.#maps.size) / 20;
    this.scene.view = this.#fitExtent([left - margin, bottom - margin, right + margin, top + margin]);
    this.#setSelection({ set: selection.set, row: selection.row });
    this.#frame.scrollIntoView({ block: "nearest" });
  }

  buildCsvRows() {
    return this.#table.buildCsvRows();
  }

  repaint() {
    clearTimeout(this.#repaintTimer);
    const start = performance.now(), { view } = this.scene;
    const buttons = this.#frame.querySelector(".map-buttons"), reservedBoxes = [[buttons.offsetLeft, 0, view.width, 40]];
    paintMap(this.#canvas, this.#maps, { ...this.scene, reservedBoxes, maxPlaceLabels: view.width > 500 ? 14 : 6 });
    this.#canvas.style.transform = "";
    this.#paintedView = view;
    getElement("omitted-rows").textContent = describeOmittedRows(this.#maps, this.scene);
    // The canvas is rasterized after this task, so the duration is measured in the next one.
    setTimeout(() => { this.#paintDuration = performance.now() - start; });
  }

  #fitExtent(extent) {
    return fitView(extent, this.#frame.clientWidth, this.#frame.clientHeight);
  }

  #resizeView() {
    const { clientWidth: width, clientHeight: height } = this.#frame, { view } = this.scene;
    if (matchMedia("print").matches || !width || (width === view.width && height === view.height)) return;
    this.scene.view = { ...view, width, height, scale: view.scale * Math.min(width, height) / Math.min(view.width, view.height) };
    this.repaint();
  }

  #setView(view) {
    this.scene.view = view;
    const painted = this.#paintedView, [left, top] = convertToPixels(view, ...convertToGrid(painted, 0, 0));
    this.#canvas.style.transform = `translate(${left}px, ${top}px) scale(${view.scale / painted.scale})`;
    clearTimeout(this.#repaintTimer);
    this.#repaintTimer = setTimeout(() => this.repaint(), this.#paintDuration > FRAME_BUDGET_MS ? 150 : 0);
  }

  // Multiply the scale by `factor`, keeping the point at pixel (left, top) fixed.
  #zoomView(factor, left = this.scene.view.width / 2, top = this.scene.view.height / 2) {
    const { view } = this.scene, minScale = this.#fitExtent([0, 0, ...this.#maps.size]).scale / 2;
    const scale = Math.max(minScale, Math.min(view.scale * factor, minScale * 8000)), [x, y] = convertToGrid(view, left, top);
    this.#setView({ ...view, scale, x: x + (view.x - x) * view.scale / scale, y: y + (view.y - y) * view.scale / scale });
  }

  #panView(right, down) {
    const { view } = this.scene;
    this.#setView({ ...view, x: view.x - right / view.scale, y: view.y + down / view.scale });
  }

  #showPlace([, x, y]) {
    const radius = 7 * this.#maps.km;
    this.scene.view = this.#fitExtent([x - radius, y - radius, x + radius, y + radius]);
    this.#setSelection(undefined);
  }

  #setSelection(selection) {
    this.scene.selection = selection;
    const panel = getElement("selection");
    panel.hidden = !selection;
    if (selection) this.#describeRow(panel.firstElementChild, selection, Infinity);
    this.#table.setSelection(selection);
    fillLegend(getElement("legend"), buildLegend(this.#maps, this.scene));
    this.repaint();
  }

  #describeRow(container, { set, row }, maxLayers) {
    container.replaceChildren();
    appendElement("div", formatRowName(set, row), container);
    const layers = listVisibleLayers(this.#maps, set, this.scene.layer).slice(0, maxLayers);
    // A state that all of many values have is stated once.
    const valued = layers.filter((layer) => layer.values?.[row] != null);
    const commonBits = valued.length > 2 ? valued.reduce((bits, layer) => bits & getStateBits(layer, row), -1) : 0;
    for (const { bit, name } of VALUE_STATES) {
      if (commonBits & bit) appendElement("div", `These values are ${name}.`, container, { className: "note" });
    }
    for (const layer of layers) {
      const qualifiers = listQualifiers(layer, row, getStateBits(layer, row) & ~commonBits);
      const text = [formatValue(layer, row, layer.formatter?.formatPrecise), ...qualifiers].join(", ");
      const line = appendElement("div", `${layer.title}: ${text}`, container);
      if (layer !== this.scene.layer) continue;
      line.className = "current";
      if (layer.notes?.[row]) appendElement("div", layer.notes[row], container, { className: "note" });
    }
  }

  #findSelection(left, top) {
    const { view, layer: { set } } = this.scene, row = findRow(set, ...convertToGrid(view, left, top), 6 / view.scale);
    return row < 0 ? undefined : { set, row };
  }

  #showTooltip(left, top) {
    const tooltip = getElement("tooltip"), selection = this.#findSelection(left, top), { view, overlay } = this.scene;
    tooltip.hidden = !selection;
    if (!selection) return;
    this.#describeRow(tooltip, selection, MAX_TOOLTIP_LAYERS);
    const overlayRow = overlay && overlay !== selection.set ? findRow(overlay, ...convertToGrid(view, left, top), 0) : -1;
    if (overlayRow >= 0) appendElement("div", formatRowName(overlay, overlayRow), tooltip, { className: "note" });
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.max(0, Math.min(left + 14, view.width - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${top + 14 + tooltip.offsetHeight > view.height ? Math.max(0, top - 14 - tooltip.offsetHeight) : top + 14}px`;
  }

  #attachControls() {
    const maps = this.#maps, layerSelect = getElement("layer");
    const getGroup = (layer) => layer.area_set ? `${layer.group}, by ${layer.set.label}` : layer.group;
    for (const [label, layers] of groupItems(maps.layers, getGroup)) {
      const group = appendElement("optgroup", "", layerSelect, { label });
      for (const layer of layers) appendElement("option", formatLayerTitle(layer), group, { value: maps.layers.indexOf(layer) });
    }
    layerSelect.onchange = () => this.setLayer(Number(layerSelect.value));
    const fillSetSelect = (id, sets, onChange) => {
      const select = getElement(id);
      for (const set of sets) appendElement("option", capitalizeText(set.label), select, { value: maps.sets.indexOf(set) });
      select.onchange = () => onChange(maps.sets[select.value]);
      if (select.options.length < 2) select.parentElement.remove();
      return select;
    };
    fillSetSelect("row-set", maps.sets.filter((set) => maps.layers.some((layer) => layer.set === set)), (set) => {
      const layers = maps.layers.filter((layer) => layer.set === set);
      this.setLayer(maps.layers.indexOf(layers.find(({ title }) => title === this.scene.layer.title) ?? layers[0]));
    });
    fillSetSelect("overlay", maps.area_sets.filter((set) => set !== maps.counties), (set) => {
      this.scene.overlay = set;
      this.#setSelection(this.scene.selection);
    }).value = maps.sets.indexOf(this.scene.overlay);
    const fullExtent = [0, 0, ...maps.size];
    getElement("zoom-in").onclick = () => this.#zoomView(2);
    getElement("zoom-out").onclick = () => this.#zoomView(0.5);
    getElement("reset-view").onclick = () => this.#setView(this.#fitExtent(maps.extent));
    getElement("show-all").onclick = () => this.#setView(this.#fitExtent(fullExtent));
    getElement("show-all").hidden = fullExtent.every((value, index) => value === maps.extent[index]);
    getElement("clear-selection").onclick = () => this.#setSelection(undefined);
    this.#canvas.onkeydown = (event) => {
      const offset = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      if (!offset) return;
      event.preventDefault();
      this.#panView(...offset);
    };
  }

  #attachPointerInput() {
    const frame = this.#frame, tooltip = getElement("tooltip"), pointers = new Map();
    let dragDistance = 0;
    const getPosition = ({ clientX, clientY }) => {
      const { left, top } = frame.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    frame.onpointerdown = (event) => {
      if (event.button || event.target.closest("button")) return;
      if (!pointers.size) dragDistance = 0;
      pointers.set(event.pointerId, getPosition(event));
      frame.setPointerCapture(event.pointerId);
    };
    frame.onpointermove = (event) => {
      const [left, top] = getPosition(event), previous = pointers.get(event.pointerId);
      tooltip.hidden = true;
      if (!previous) return event.target.closest("button") ? undefined : this.#showTooltip(left, top);
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      pointers.set(event.pointerId, [left, top]);
      dragDistance += Math.hypot(left - previous[0], top - previous[1]);
      if (!other) return this.#panView(left - previous[0], top - previous[1]);
      this.#zoomView(Math.hypot(left - other[0], top - other[1]) / (Math.hypot(previous[0] - other[0], previous[1] - other[1]) || 1), ...other);
    };
    frame.onpointerup = (event) => {
      if (pointers.delete(event.pointerId) && dragDistance < 5) this.#setSelection(this.#findSelection(...getPosition(event)));
    };
    frame.onpointercancel = (event) => pointers.delete(event.pointerId);
    frame.onpointerleave = () => { tooltip.hidden = true; };
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      tooltip.hidden = true;
      this.#zoomView(Math.exp(-Math.max(-100, Math.min(100, event.deltaY * (event.deltaMode ? 30 : 1))) / 300), ...getPosition(event));
    }, { passive: false });
  }
}

const formatLayerTitle = (layer) => layer.area_set ? `${layer.title}, by ${layer.set.label}` : layer.title;
