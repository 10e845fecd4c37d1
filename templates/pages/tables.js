// Sorts and filters each table that has a data-name, and keeps both in the address so that a view can be shared.
const changed = (href, key, value) => {
  const address = new URL(href);
  if (value) address.searchParams.set(key, value);
  else address.searchParams.delete(key);
  return address;
};

// The server wrote the forms and links for the address that it was asked for, so they must follow too.
const remember = (key, value) => {
  history.replaceState(null, "", changed(location.href, key, value));
  for (const link of document.querySelectorAll("main a[href]:not([href^='#'])")) {
    const keeps = "keeps" in link.dataset || link.pathname === location.pathname;
    if (keeps && link.origin === location.origin) link.href = changed(link.href, key, value);
  }
  for (const form of document.querySelectorAll("main form")) {
    form.elements.namedItem(key)?.remove();
    if (value) form.append(Object.assign(document.createElement("input"), { type: "hidden", name: key, value }));
  }
};
const asked = new URLSearchParams(location.search);

for (const table of document.querySelectorAll("table[data-name]")) {
  const name = table.dataset.name;
  const heads = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  const slug = (head) => head.textContent.trim().toLowerCase().replace(/\W+/g, "-");

  const sort = (order) => {
    const sign = order.startsWith("-") ? -1 : 1;
    const column = heads.findIndex((head) => slug(head) === order.replace(/^-/, ""));
    if (column < 0) return;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const key = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent.trim();
    const compare = (a, b) => {
      if (a === "" || b === "") return (a === "") - (b === "");
      return sign * (isNaN(a - b) ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    };
    table.tBodies[0].append(...[...rows].sort((a, b) => compare(key(a), key(b))));
  };
  for (const head of heads) {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    button.onclick = () => {
      const order = (head.getAttribute("aria-sort") === "descending" ? "" : "-") + slug(head);
      sort(order);
      remember(`${name}.sort`, order);
    };
  }
  sort(asked.get(`${name}.sort`) ?? "");

  const input = document.querySelector(`input[data-filters="${name}"]`);
  if (!input) continue;
  // A word must match from a word's start, or "backed" would find "unbacked" too.
  const filter = () => {
    const words = input.value.split(/\s+/).filter(Boolean);
    const patterns = words.map((word) => new RegExp(`(?<![a-z])${word.replace(/\W/g, "\\$&")}`, "i"));
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ");
      const humps = text.replace(/([a-z])([A-Z])/g, "$1 $2");
      row.hidden = !patterns.every((pattern) => pattern.test(text) || pattern.test(humps));
    }
  };
  input.hidden = false;
  input.value = asked.get(`${name}.filter`) ?? "";
  input.oninput = () => {
    filter();
    remember(`${name}.filter`, input.value);
  };
  filter();
}

// A table that is wider than its place becomes a card for each row, so that nothing is off screen.
const tables = [...document.querySelectorAll(".scroll > table")];
for (const table of tables) {
  const names = [...table.tHead.rows[0].cells].map((head) => head.textContent.trim());
  for (const cell of table.querySelectorAll("td")) {
    cell.dataset.label = names[cell.cellIndex];
    cell.classList.toggle("blank", !cell.children.length && !cell.textContent.trim());
  }
}
const fit = (some) => {
  some.forEach((table) => table.classList.remove("stacked"));
  const wide = some.filter((table) => table.offsetWidth > table.parentElement.clientWidth);
  wide.forEach((table) => table.classList.add("stacked"));
};
let fittedTo = document.documentElement.clientWidth;
fit(tables);
// A phone also resizes as its address bar slides away, and fitting again would move the page.
addEventListener("resize", () => {
  if (fittedTo !== document.documentElement.clientWidth) fit(tables);
  fittedTo = document.documentElement.clientWidth;
});
addEventListener("toggle", (event) => fit(tables.filter((table) => event.target.contains(table))), true);

const reveal = () => document.querySelector("details:target")?.setAttribute("open", "");
addEventListener("hashchange", reveal);
addEventListener("load", reveal);
