// Adjustments of the page for narrow screens, for print, and for a copy that is outside the reports directory.

// The content width of an A4 page with the margins of page.css, in CSS pixels. A Letter page is wider.
const PRINT_WIDTH = 690;

// Mark each table that has columns beyond an edge of its container.
function attachScrollHints() {
  for (const container of document.querySelectorAll(".scroll")) {
    const updateHints = () => {
      const { scrollLeft, scrollWidth, clientWidth } = container, overflows = scrollWidth > clientWidth + 1;
      container.previousElementSibling.hidden = !overflows;
      container.tabIndex = overflows ? 0 : -1;
      container.classList.toggle("overflows-left", scrollLeft > 1);
      container.classList.toggle("overflows-right", scrollLeft + clientWidth < scrollWidth - 1);
    };
    const observer = new ResizeObserver(() => requestAnimationFrame(updateHints));
    observer.observe(container);
    observer.observe(container.firstElementChild);
    container.onscroll = updateHints;
  }
}

// Hide the links to other pages unless the page is in a directory with its region's name.
function hideBrokenLinks() {
  const directory = document.body.dataset.path.split("/").at(-2);
  if (directory && new URL(`../${directory}/`, location).href !== new URL(".", location).href) document.querySelector(".related")?.remove();
}

// A `beforeprint` listener cannot wait, so `drawPendingFigures` must be synchronous.
function attachPrintLayout(drawPendingFigures) {
  let openedTables = [];
  addEventListener("beforeprint", () => {
    drawPendingFigures();
    openedTables.push(...document.querySelectorAll("details:not([open])"));
    for (const details of openedTables) details.open = true;
    for (const table of document.querySelectorAll("table:not(#rows)")) {
      table.style.width = "min-content";
      table.style.setProperty("--print-zoom", Math.min(1, PRINT_WIDTH / table.offsetWidth));
      table.style.width = "";
    }
    // A chart keeps its layout and is scaled to its column, because plotly.js redraws asynchronously.
    for (const svg of document.querySelectorAll(".drawing .main-svg")) {
      const width = svg.getAttribute("width"), height = svg.getAttribute("height"), { style } = svg.closest(".drawing");
      svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
      style.setProperty("--aspect-ratio", `${width} / ${height}`);
      style.setProperty("--screen-width", `${width}px`);
    }
  });
  addEventListener("afterprint", () => {
    for (const details of openedTables) details.open = false;
    openedTables = [];
    for (const svg of document.querySelectorAll(".drawing .main-svg")) svg.removeAttribute("viewBox");
  });
}
