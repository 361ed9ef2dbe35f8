// The search box of the interactive map, over the names and identifiers of tracts, areas and places.

const MAX_SEARCH_RESULTS = 8;

// Return `text` as lowercase words without accents, each with a leading space. A decimal such as 41.01 is one word.
function normalizeSearchText(text) {
  const words = text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+(?:\.\d+)?/gu) ?? [];
  return words.map((word) => ` ${word}`).join("");
}

function buildSearchIndex(maps) {
  const entries = [...maps.area_sets, maps].filter(({ name }) => name !== "comparison").flatMap((set) => set.ids.map((id, row) => {
    // A spreadsheet drops the leading zero of a GEOID, so both forms are indexed.
    const text = `${set.names[row]} ${id} ${id.replace(/^0+/, "")} ${set.is_user_set ? set.label : ""}`;
    return { set, row, text: `${normalizeSearchText(text)} ` };
  }));
  const places = maps.places.map((place) => ({ place, text: `${normalizeSearchText(place[0])} ` }));
  return [...places, ...entries];
}

// Return the entries in which each word of `query` starts a word. Those with more whole-word matches come first.
function searchIndex(index, query) {
  const words = normalizeSearchText(query.replace(/\b\d{7}US(?=\d)/i, "")).match(/ \S+/g);
  if (!words) return [];
  const matches = index.filter(({ text }) => words.every((word) => text.includes(word)));
  const byScore = groupItems(matches, ({ text }) => words.filter((word) => text.includes(`${word} `)).length);
  return [...byScore].sort(([a], [b]) => b - a).flatMap(([, entries]) => entries);
}

function attachSearch(maps, onSelect) {
  const input = getElement("search"), list = getElement("search-results");
  let index, results = [], activeIndex = 0;
  const setExpanded = (isExpanded) => {
    list.hidden = !isExpanded;
    input.ariaExpanded = String(isExpanded);
  };
  const setActive = (next) => {
    activeIndex = next;
    results.forEach((_, position) => { list.children[position].ariaSelected = String(position === next); });
    input.setAttribute("aria-activedescendant", `search-result-${next}`);
  };
  const selectResult = (result) => {
    setExpanded(false);
    onSelect(result);
  };
  input.oninput = input.onfocus = () => {
    const matches = searchIndex(index ??= buildSearchIndex(maps), input.value);
    results = matches.slice(0, MAX_SEARCH_RESULTS);
    list.replaceChildren();
    results.forEach((result, position) => {
      const text = result.place ? result.place[0] : formatRowName(result.set, result.row);
      appendElement("li", text, list, { id: `search-result-${position}`, role: "option", onclick: () => selectResult(result) });
    });
    const status = matches.length ? `${formatCount(matches.length - results.length)} more; keep typing.` : "No name or identifier on this map matches.";
    if (matches.length > results.length || !matches.length) appendElement("li", status, list, { className: "note", role: "status" });
    setActive(0);
    setExpanded(input.value.trim() !== "");
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") setExpanded(false);
    if (!results.length) return;
    if (event.key === "Enter") selectResult(results[activeIndex]);
    if (step) {
      event.preventDefault();
      setActive((activeIndex + step + results.length) % results.length);
    }
  };
  input.onblur = () => setExpanded(false);
  // Keep the focus in the input, so that the list is still there for the click.
  list.onmousedown = (event) => event.preventDefault();
}
