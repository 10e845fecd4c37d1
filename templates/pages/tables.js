// Sorts and filters each table that has a data-name, and keeps both in the address so that a view can be shared.
const remember = (key, value) => {
  const address = new URL(location);
  if (value) address.searchParams.set(key, value);
  else address.searchParams.delete(key);
  history.replaceState(null, "", address);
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

const reveal = () => document.querySelector("details:target")?.setAttribute("open", "");
addEventListener("hashchange", reveal);
addEventListener("load", reveal);
