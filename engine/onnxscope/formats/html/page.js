// The page is complete without this: it adds sorting, the filter and the theme switch.
const root = document.documentElement;
const theme = document.getElementById("theme");
const filter = document.getElementById("filter");
const table = document.getElementById("table");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];

theme.hidden = filter.hidden = false;

theme.addEventListener("click", () => {
  const light = root.style.colorScheme ? root.style.colorScheme === "light" : !matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = light ? "dark" : "light";
});

function applyFilter() {
  const wanted = filter.value.trim().toLowerCase();
  for (const row of rows) {
    row.hidden = ![...row.cells].slice(0, 4).some((cell) => cell.textContent.toLowerCase().includes(wanted));
  }
}

filter.addEventListener("input", applyFilter);

// A link to a node must find its row.
document.addEventListener("click", (event) => {
  if (filter.value && event.target.closest('a[href^="#node-"]')) {
    filter.value = "";
    applyFilter();
  }
});

// Numbers sort largest first and words from A, and a second click turns the order round.
headers.forEach((header, column) => {
  header.addEventListener("click", () => {
    const sign = header.dataset.order === "1" ? -1 : 1;
    for (const other of headers) delete other.dataset.order;
    header.dataset.order = sign;
    const compare = (x, y) => ("key" in x.dataset ? y.dataset.key - x.dataset.key : x.textContent.localeCompare(y.textContent));
    const sorted = document.createDocumentFragment();
    for (const row of [...rows].sort((x, y) => sign * compare(x.cells[column], y.cells[column]))) sorted.append(row);
    table.tBodies[0].append(sorted);
  });
});
