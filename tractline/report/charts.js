// The charts, which plotly.js draws from the specifications of charts.py.

const CHART_HEIGHT = 280;

function buildChartLayout(layout) {
  const buildAxis = (overrides = {}) => ({
    automargin: true, gridcolor: "#eceef1", zerolinecolor: "#9aa2ab", fixedrange: true, exponentformat: "B",
    ...overrides, title: { ...overrides.title, standoff: 6, font: { size: 12 } },
  });
  return structuredClone({
    margin: { l: 10, r: 10, t: 8, b: 10 }, font: { family: FONT_FAMILY, size: 11, color: TEXT_COLOR },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemsizing: "constant" }, hovermode: "closest", dragmode: false,
    ...layout, xaxis: buildAxis(layout.xaxis), yaxis: buildAxis(layout.yaxis),
  });
}

function drawChart(container, { data, layout }) {
  container.style.height = `${layout.height ?? CHART_HEIGHT}px`;
  return Plotly.newPlot(container, data, buildChartLayout(layout), { responsive: true, displayModeBar: false });
}

// Return the chart as a detached <svg> element.
async function renderChartSvg({ data, layout }, width) {
  const height = Math.max(400, layout.height ?? 0);
  const url = await Plotly.toImage({ data, layout: { ...buildChartLayout(layout), height } }, { format: "svg", width, height });
  return new DOMParser().parseFromString(decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml").documentElement;
}
