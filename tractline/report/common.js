// DOM and formatting helpers. page.py joins this file and the other scripts into one module.

const FONT_FAMILY = "system-ui, Helvetica, Arial, sans-serif";
const TEXT_COLOR = "#1c2530", NOTE_COLOR = "#56606b";

const getElement = (id) => document.getElementById(id);
const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const formatCount = (count) => count.toLocaleString("en-US");

function appendElement(tag, text, parent, properties = {}) {
  const element = Object.assign(document.createElement(tag), { textContent: text }, properties);
  parent.append(element);
  return element;
}

// Map.groupBy is missing from browsers of 2023.
function groupItems(items, getKey) {
  const groups = new Map();
  for (const item of items) {
    const key = getKey(item);
    (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  }
  return groups;
}

// Return two formatters. `formatFixed` has the decimals that give the median of `values` three significant digits.
// `formatPrecise` has one more, or as few as give its `reference` three, which is the value that a margin belongs to.
function createNumberFormatter(values, unit) {
  const stride = Math.ceil(values.length / 1000);
  const sizes = values.filter((value, index) => value && index % stride === 0).map(Math.abs).sort((a, b) => a - b);
  const median = sizes[sizes.length >> 1] ?? 1, spread = sizes.at(-1) - sizes[0] || median;
  const isIntegral = values.every((value) => value === null || Number.isInteger(value));
  const digits = isIntegral ? 0 : Math.min(12, Math.max(0, 2 - Math.floor(Math.log10(Math.min(median, spread)))));
  const createFormatter = (count) => new Intl.NumberFormat("en-US", {
    minimumFractionDigits: count, maximumFractionDigits: count, signDisplay: "negative", useGrouping: unit !== "year",
  }).format;
  const formatters = [];
  function formatPrecise(number, reference = number) {
    const scale = Math.min(Math.abs(reference) || median, spread);
    const count = Math.min(digits && digits + 1, Math.max(1, 2 - Math.floor(Math.log10(scale))));
    return (formatters[count] ??= createFormatter(count))(number);
  }
  return { formatFixed: createFormatter(digits), formatPrecise };
}
