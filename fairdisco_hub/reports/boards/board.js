const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const key = cell => cell.dataset.text ?? parseFloat(cell.dataset.number ?? cell.textContent);

for (const heading of all(".board th")) {
  heading.addEventListener("click", () => {
    const reversed = { ascending: "descending", descending: "ascending" };
    const direction = reversed[heading.getAttribute("aria-sort")] ?? heading.dataset.first;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction);
    const sign = direction === "ascending" ? 1 : -1;
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].sort((one, other) => {
      const [a, b] = [one, other].map(row => key(row.cells[heading.cellIndex]));
      // Undefined figures go last in either direction, and ties keep the default order.
      const order = typeof a === "string" ? sign * a.localeCompare(b) : isNaN(a) - isNaN(b) || sign * (a - b);
      return order || one.dataset.place - other.dataset.place;
    });
    body.append(...rows);
  });
}

function filter() {
  const words = document.querySelector("#search").value.toLowerCase().split(/\s+/);
  const unwanted = all(".filters :checked").map(box => box.value);
  for (const board of all(".board")) {
    for (const row of all("tbody tr", board)) {
      const text = `${row.cells[1].dataset.text} ${row.dataset.flags}`.toLowerCase();
      const flagged = row.dataset.flags.split(",").some(flag => unwanted.includes(flag));
      const hidden = flagged || !words.every(word => text.includes(word));
      for (const part of all(`[data-place="${row.dataset.place}"]`, board)) part.toggleAttribute("hidden", hidden);
    }
    board.querySelector(".no-match").hidden = all("tbody tr", board).some(row => !row.hidden);
  }
}

document.querySelector(".filters").addEventListener("input", filter);
