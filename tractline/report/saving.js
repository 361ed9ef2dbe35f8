// Saving a figure as SVG or PNG with its title, legend and source, and a table as CSV.

const IMAGE_WIDTH = 760, IMAGE_MARGIN = 20, IMAGE_PIXEL_RATIO = 3;
const CONTENT_WIDTH = IMAGE_WIDTH - 2 * IMAGE_MARGIN;

function downloadBlob(blob, title, extension) {
  const stem = title.normalize("NFKC").toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 100) ?? "report";
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: `${stem}.${extension}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Quote text, and prefix an apostrophe to text that a spreadsheet would evaluate as a formula. Numbers keep every digit.
function formatCsvCell(cell) {
  if (typeof cell !== "string") return cell ?? "";
  return `"${cell.replace(/^(?=\s*[=+\-@]|[\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

function saveCsv(rows, title) {
  const lines = rows.map((row) => `${row.map(formatCsvCell).join(",")}\r\n`);
  // Excel reads a file without a byte order mark in a legacy encoding.
  downloadBlob(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }), title, "csv");
}

// An SVG document that grows downward as blocks are appended.
class SvgComposer {
  #root = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  #top = IMAGE_MARGIN - 4;

  constructor() {
    this.#appendNode("rect", { width: "100%", height: "100%", fill: "#fff" });
  }

  appendText(text, size, color = NOTE_COLOR, weight = 400) {
    const lines = [];
    for (const word of text.match(/\S+/g) ?? []) {
      const extended = `${lines.at(-1)} ${word}`;
      if (lines.length && this.#measureText(extended, size, weight) <= CONTENT_WIDTH) lines[lines.length - 1] = extended;
      else lines.push(word);
    }
    for (const line of lines) this.#appendLine(line, IMAGE_MARGIN, this.#top += 1.4 * size, size, color, weight);
  }

  appendSvg(svg) {
    svg.setAttribute("x", IMAGE_MARGIN);
    svg.setAttribute("y", this.#top + 12);
    this.#root.append(svg);
    this.#top += Number(svg.getAttribute("height")) + 16;
  }

  appendCanvas(canvas, { width, height }) {
    this.#appendNode("image", { href: canvas.toDataURL(), x: IMAGE_MARGIN, y: this.#top + 12, width, height });
    this.#top += height + 16;
  }

  appendLegend({ unit, entries }) {
    this.appendText(unit, 13, TEXT_COLOR, 600);
    let left = Infinity;
    for (const { label, url } of entries) {
      const width = this.#measureText(label, 13) + (url ? 19 : 0);
      if (left + width > IMAGE_WIDTH - IMAGE_MARGIN) [left, this.#top] = [IMAGE_MARGIN, this.#top + 21];
      if (url) this.#appendNode("image", { href: url, x: left, y: this.#top - 12, width: 14, height: 14 });
      this.#appendLine(label, left + (url ? 19 : 0), this.#top, 13, TEXT_COLOR);
      left += width + 16;
    }
    this.#top += 8;
  }

  async buildBlob(format) {
    const height = Math.ceil(this.#top + IMAGE_MARGIN);
    const attributes = { width: IMAGE_WIDTH, height, viewBox: `0 0 ${IMAGE_WIDTH} ${height}`, "font-family": FONT_FAMILY };
    for (const [name, value] of Object.entries(attributes)) this.#root.setAttribute(name, value);
    // XML allows none of these control characters, which a user's label may contain.
    const text = new XMLSerializer().serializeToString(this.#root).replace(/[\0-\x08\v\f\x0e-\x1f]/g, "");
    if (format === "svg") return new Blob([text], { type: "image/svg+xml" });
    const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(text)}` });
    await image.decode();
    // Browsers limit a canvas's side to 16,384 pixels or more.
    const pixelRatio = Math.min(IMAGE_PIXEL_RATIO, 16_000 / height);
    const canvas = Object.assign(document.createElement("canvas"), { width: IMAGE_WIDTH * pixelRatio, height: height * pixelRatio });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return new Promise((resolve) => canvas.toBlob(resolve));
  }

  #measureText(text, size, weight = 400) {
    return Object.assign(hitTestContext, { font: `${weight} ${size}px ${FONT_FAMILY}` }).measureText(text).width;
  }

  #appendLine(text, x, y, size, fill, weight = 400) {
    this.#appendNode("text", { x, y, fill, "font-size": size, "font-weight": weight }).textContent = text;
  }

  #appendNode(tag, attributes) {
    const node = this.#root.appendChild(document.createElementNS(this.#root.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  }
}

// Save a figure. It has `title`, `context` and `caption`, and either a `chart` specification or `maps` and a `scene`.
async function saveFigure({ title, context, caption, chart, maps, scene }, format) {
  const composer = new SvgComposer();
  composer.appendText(title, 19, TEXT_COLOR, 700);
  composer.appendText(context, 13);
  if (chart) {
    composer.appendSvg(await renderChartSvg(chart, CONTENT_WIDTH));
  } else {
    const canvas = document.createElement("canvas");
    paintMap(canvas, maps, { ...scene, pixelRatio: IMAGE_PIXEL_RATIO });
    composer.appendCanvas(canvas, scene.view);
    composer.appendLegend(buildLegend(maps, scene));
    composer.appendText(describeOmittedRows(maps, scene), 12);
  }
  composer.appendText(caption, 12);
  const placeCredit = maps?.places.length ? " Place names: GeoNames (CC BY 4.0)." : "";
  composer.appendText(`Source: ${document.body.dataset.source.replace(/\.$/, "")}.${placeCredit} Made with Tractline.`, 12);
  downloadBlob(await composer.buildBlob(format), `${title} ${context}`, format);
}
