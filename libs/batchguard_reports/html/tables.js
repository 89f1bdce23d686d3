
// Only one page of rows is ever in the document, so 20,000 sort as quickly as 20.
function table(section, { columns, rows, sort }) {
  const PAGE = 15;
  const [filter, place, head, body] =
    ["input", ".controls p", "thead tr", "tbody"].map((selector) => section.querySelector(selector));
  const [previous, next] = section.querySelectorAll("[data-step]");
  const collator = new Intl.Collator("en", { numeric: true });
  const isWords = (form) => form === "name" || form === "state";
  const forms = {
    name: (value) => [value],
    state: (value) => value
      ? [element("span", { className: value },
        element("span", { className: "badge" }, value.replace("-", " ")))]
      : [],
    count: (value) => [numbers.format(Math.round(value))],
    seconds: (value) => [duration(Math.round(value))],
    percent: (value) => [
      `${value.toFixed(1)}%`,
      element("span", { className: "meter", style: `--share: ${value}%` }),
    ],
  };
  let direction = -1, page = 0, shown = rows;

  function show() {
    const first = page * PAGE, visible = shown.slice(first, first + PAGE);
    body.replaceChildren(...visible.map((row) => element("tr", {},
      ...columns.map(([, form], index) => element("td",
        isWords(form) ? { className: "words", title: row[index] } : {},
        ...forms[form](row[index]))))));
    place.textContent = shown.length
      ? `${numbers.format(first + 1)}–${numbers.format(first + visible.length)} of ${numbers.format(shown.length)}`
      : "No match";
    previous.disabled = !page;
    next.disabled = first + PAGE >= shown.length;
  }

  function select() {
    const wanted = filter.value.trim().toLowerCase();
    const worded = columns.flatMap(([, form], index) => isWords(form) ? [index] : []);
    shown = rows.filter((row) => worded.some((index) => row[index].toLowerCase().includes(wanted)));
    page = 0;
    show();
  }

  function order() {
    const compare = isWords(columns[sort][1]) ? collator.compare : (a, b) => a - b;
    const blank = (row) => row[sort] === "";
    rows.sort((a, b) => blank(a) - blank(b) || direction * compare(a[sort], b[sort]));
    [...head.children].forEach((cell, index) => {
      cell.ariaSort = index !== sort ? null : direction > 0 ? "ascending" : "descending";
    });
    select();
  }

  head.append(...columns.map(([label, form], index) =>
    element("th", { scope: "col", className: isWords(form) ? "words" : "" }, element("button", {
      onclick() {
        direction = index === sort ? -direction : isWords(form) ? 1 : -1;
        sort = index;
        order();
      },
    }, label))));
  for (const button of [previous, next])
    button.onclick = () => { page += Number(button.dataset.step); show(); };
  filter.oninput = select;
  order();
}

for (const [name, content] of Object.entries(data.tables))
  if (document.getElementById(name)) table(document.getElementById(name), content);
