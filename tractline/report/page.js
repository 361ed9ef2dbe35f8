// The entry point: decompress the data, draw the interactive map, and then draw the figures, visible ones first.

function decompressBase64(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const loadScript = (src) => new Promise((onload, onerror) => appendElement("script", "", document.head, { src, onload, onerror }));

// Load plotly.js from the page, or from the file that the pages of a large project share. Return whether it loaded.
async function loadPlotly() {
  const element = getElement("plotly");
  if (element.dataset.src) {
    try {
      await loadScript(element.dataset.src);
    } catch {
      return false;
    }
  }
  const source = await decompressBase64(element.textContent || window.compressedPlotly).text();
  await loadScript(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return true;
}

// Save `root`, a copy of the document from before any drawing, with the shared plotly.js inside it.
function saveStandalonePage(root) {
  const element = root.querySelector("#plotly");
  element.textContent = window.compressedPlotly;
  delete element.dataset.src;
  for (const notice of root.querySelectorAll("#shared-notice, .related")) notice.remove();
  downloadBlob(new Blob(["<!doctype html>\n", root.outerHTML], { type: "text/html" }), document.title, "html");
}

function attachSaveButtons(maps, figures, interactiveMap) {
  document.querySelectorAll("figure").forEach((element, index) => {
    const spec = figures[index];
    const title = element.querySelector("h4").textContent, caption = element.querySelector("figcaption").textContent;
    for (const button of element.querySelectorAll("[data-format]")) {
      button.onclick = async () => {
        if (spec.data && !await plotlyLoaded) return;
        const content = spec.data ? { chart: spec } : { maps, scene: buildFigureScene(maps, spec, CONTENT_WIDTH, 680) };
        await saveFigure({ title, caption, context: element.dataset.context, ...content }, button.dataset.format);
      };
    }
  });
  document.querySelectorAll(".save-table").forEach((button, index) => {
    button.onclick = async () => {
      const tables = await decompressBase64(getElement("tables").textContent).json();
      saveCsv(tables[index], `${button.closest("details").querySelector("summary").textContent} ${document.title}`);
    };
  });
  if (!interactiveMap) return;
  getElement("save-map").onclick = () => {
    const { scene } = interactiveMap, factor = CONTENT_WIDTH / scene.view.width;
    const view = { ...scene.view, width: CONTENT_WIDTH, height: Math.round(scene.view.height * factor), scale: scene.view.scale * factor };
    const figureIndex = figures.findIndex((spec) => maps.layers[spec.layer] === scene.layer);
    const caption = document.querySelectorAll("figcaption")[figureIndex]?.textContent ?? "";
    const context = `${document.title} · ${scene.layer.group}`;
    return saveFigure({ title: formatLayerTitle(scene.layer), context, caption, maps, scene: { ...scene, view } }, "png");
  };
  getElement("save-rows").onclick = () => saveCsv(interactiveMap.buildCsvRows(), `${interactiveMap.scene.layer.set.label} ${document.title}`);
}

// Make the first cells of a table with `map_ids` select their rows on the interactive map.
function attachMapLinks(maps, interactiveMap) {
  for (const cell of document.querySelectorAll("[data-map-id]")) {
    const set = maps.sets.find(({ name }) => name === (cell.closest("table").dataset.areaSet ?? null));
    const row = set?.ids.indexOf(cell.dataset.mapId) ?? -1, text = cell.textContent;
    if (row < 0) continue;
    cell.replaceChildren();
    appendElement("button", text, cell, { className: "link", title: "Show on the map", onclick: () => interactiveMap.revealRow({ set, row }) });
  }
}

async function drawFigure(container) {
  const spec = pending.get(container);
  pending.delete(container);
  try {
    if (spec.data && !window.Plotly) {
      container.textContent = "This chart needs plotly.js, which has not been loaded.";
    } else if (spec.data) {
      await drawChart(container, spec);
    } else {
      drawSmallMap(container, maps, spec, (index) => {
        interactiveMap.setLayer(index);
        getElement("explore").scrollIntoView();
      });
    }
  } catch (error) {
    container.textContent = "This figure could not be drawn.";
    console.error(error);
  }
}

const originalRoot = getElement("shared-notice") && document.documentElement.cloneNode(true);
hideBrokenLinks();
attachScrollHints();
const { figures, maps } = await decompressBase64(getElement("data").textContent).json();
const pending = new Map([...document.querySelectorAll(".drawing")].map((container, index) => [container, figures[index]]));
if (maps) decodeMaps(maps);
const interactiveMap = maps?.layers.length ? new InteractiveMap(maps) : null;
if (interactiveMap) attachMapLinks(maps, interactiveMap);
const plotlyLoaded = getElement("plotly") && loadPlotly();
attachSaveButtons(maps, figures, interactiveMap);
attachPrintLayout(() => {
  interactiveMap?.repaint();
  for (const [container, spec] of [...pending]) {
    if (!spec.data || window.Plotly) drawFigure(container);
  }
});
getElement("print").onclick = async () => {
  await plotlyLoaded;
  print();
};
if (await plotlyLoaded && originalRoot) {
  getElement("save-page").onclick = () => saveStandalonePage(originalRoot);
} else if (originalRoot) {
  getElement("shared-notice").textContent = "This page was copied without the file that draws its charts. Ask its sender for a copy made with “Save as one file”.";
}
document.body.dataset.drawn = "map";

while (pending.size) {
  const containers = [...pending.keys()];
  await drawFigure(containers.find((candidate) => candidate.getBoundingClientRect().bottom > 0) ?? containers[0]);
  await new Promise((resolve) => setTimeout(resolve));
}
document.body.dataset.drawn = "all";
