// The sortable table under the interactive map. It renders one page of rows, so its DOM does not grow with the map.

const PAGE_SIZE = 10;

const isUnitInTitle = ({ title, unit }) => !unit || unit === title || (unit === "percent" && title.includes("%"));

class MapTable {
  #maps; #onSelect; #set; #layers; #order; #selection;
  #sort = { column: null, isDescending: false };
  #pageIndex = 0;

  constructor(maps, onSelect) {
    this.#maps = maps;
    this.#onSelect = onSelect;
    getElement("previous-page").onclick = () => this.#showPage(this.#pageIndex - 1);
    getElement("next-page").onclick = () => this.#showPage(this.#pageIndex + 1);
  }

  // Show the rows of the set of `layer`, sorted by it.
  setLayer(layer) {
    this.#set = layer.set;
    this.#layers = listVisibleLayers(this.#maps, layer.set, layer);
    getElement("rows-title").textContent = `Table of ${layer.set.label}`;
    this.#sortRows(layer, Boolean(layer.values));
  }

  setSelection(selection) {
    this.#selection = selection;
    const position = selection?.set === this.#set ? this.#order.indexOf(selection.row) : -1;
    this.#showPage(position < 0 ? this.#pageIndex : Math.floor(position / PAGE_SIZE));
  }

  // Return the heading row and every data row in the current order, unrounded.
  buildCsvRows() {
    const set = this.#set, columns = [[this.#getIdHeading(), (row) => set.ids[row]], ["Name", (row) => set.names[row]]];
    for (const layer of this.#layers) {
      const { title, unit, values, margins, states, texts, notes } = layer;
      columns.push([isUnitInTitle(layer) ? title : `${title} (${unit})`, (row) => values ? values[row] : getClassLabel(layer, row)]);
      if (margins) columns.push([`${title}: 90% margin`, (row) => margins[row]]);
      const listFlags = (row) => [...listQualifiers(layer, row, states?.[row]), texts?.[row], notes?.[row]].filter(Boolean);
      if (set.ids.some((_, row) => listFlags(row).length)) columns.push([`${title}: note`, (row) => listFlags(row).join("; ")]);
    }
    return [columns.map(([heading]) => heading), ...this.#order.map((row) => columns.map(([, getCell]) => getCell(row)))];
  }

  #getIdHeading() {
    return this.#set.name || this.#maps.noun[0] === "place" ? "ID" : "GEOID";
  }

  // `column` is a layer, "ids" or "names". Missing values come last in either direction.
  #sortRows(column, isDescending) {
    this.#sort = { column, isDescending };
    // Padding numbers gives natural order several times faster than Intl.Collator.
    const getTextKey = (text) => text ? text.toLowerCase().replace(/(?<![.\d])\d+/g, (digits) => digits.padStart(16, "0")) : null;
    const keys = typeof column === "string" ? this.#set[column].map(getTextKey) : column.values ?? column.codes;
    const rows = keys.map((_, row) => row), sign = isDescending ? -1 : 1;
    const present = rows.filter((row) => keys[row] !== null).sort((a, b) => keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : 0);
    this.#order = present.concat(rows.filter((row) => keys[row] === null));
    this.#showPage(0);
  }

  #showPage(pageIndex) {
    this.#pageIndex = pageIndex;
    const set = this.#set, table = getElement("rows"), start = pageIndex * PAGE_SIZE, rows = this.#order.slice(start, start + PAGE_SIZE);
    const labelColumns = set.names.some((name, row) => name && name !== set.ids[row]) ? ["ids", "names"] : ["ids"];
    // The mapped layer precedes the name, so that it is visible on a narrow screen.
    const columns = [labelColumns[0], this.#layers[0], ...labelColumns.slice(1), ...this.#layers.slice(1)];
    const focusedIndex = [...table.querySelectorAll("button")].indexOf(document.activeElement);
    table.replaceChildren();
    const header = table.createTHead().insertRow(), body = table.createTBody();
    for (const column of columns) this.#appendHeading(header, column);
    for (const row of rows) {
      const line = body.insertRow();
      line.classList.toggle("selected", this.#selection?.set === set && this.#selection.row === row);
      line.onclick = () => this.#onSelect({ set, row });
      for (const column of columns) this.#appendCell(line, column, row);
    }
    table.querySelectorAll("button")[focusedIndex]?.focus({ preventScroll: true });
    getElement("page-status").textContent = `Rows ${formatCount(start + 1)} to ${formatCount(start + rows.length)} of ${formatCount(set.ids.length)}.`
      + (set.undrawn_count ? ` The list and the maps omit ${formatCount(set.undrawn_count)} with no boundary.` : "");
    getElement("previous-page").disabled = !pageIndex;
    getElement("next-page").disabled = start + PAGE_SIZE >= set.ids.length;
    getElement("omitted-columns").hidden = columns.length <= 5;
  }

  #appendHeading(header, column) {
    const isSorted = this.#sort.column === column, { isDescending } = this.#sort;
    const cell = appendElement("th", "", header, { scope: "col", className: column.values ? "numeric" : "" });
    if (isSorted) cell.ariaSort = isDescending ? "descending" : "ascending";
    const text = column.title ?? (column === "ids" ? this.#getIdHeading() : "Name");
    appendElement("button", text, cell, { onclick: () => this.#sortRows(column, isSorted ? !isDescending : Boolean(column.values)) });
    const commonStates = VALUE_STATES.filter(({ bit }) => column.commonBits & bit).map(({ name }) => name);
    appendElement("small", [!isUnitInTitle(column) && column.unit, ...commonStates].filter(Boolean).join(", "), cell);
  }

  #appendCell(line, column, row) {
    const cell = line.insertCell();
    if (column === "ids") return appendElement("button", this.#set.ids[row], cell, { className: "link" });
    if (column === "names") return Object.assign(cell, { textContent: this.#set.names[row], className: "name" });
    Object.assign(cell, { textContent: formatValue(column, row, column.formatter?.formatFixed), className: column.values ? "numeric" : "name" });
    const qualifiers = listQualifiers(column, row, getStateBits(column, row) & ~column.commonBits);
    if (qualifiers.length) cell.prepend(appendElement("small", `${qualifiers.join(", ")} `, cell));
  }
}
