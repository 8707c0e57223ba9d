// The parts that the page is built of. Strings reach the document only as text.

function element(selector, properties, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(name), properties);
  if (classes.length) made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const muted = (text) => element("span.muted", {}, text);
const badge = (job) => element(`span.badge.${job.tone}.${job.label}`, {}, job.label);
const block = (text) => element("pre", { tabIndex: 0 }, text);

// Its content is made when it is first opened.
function fold(kind, summary, content, open = false) {
  const details = element(`details.${kind}`, { open }, element("summary", {}, summary));
  const fill = () => {
    if (details.open && details.children.length === 1) details.append(element("div", {}, content()));
  };
  details.addEventListener("toggle", fill);
  fill();
  return details;
}

function paged(items, size, draw, shown = 0) {
  const [page, where] = [element("div"), element("output.muted")];
  const previous = element("button", { onclick: () => turn(-size, previous, next) }, "Previous");
  const next = element("button", { onclick: () => turn(size, next, previous) }, "Next");
  let start = Math.max(shown - (shown % size), 0);
  function turn(by, pressed, other) {
    start += by;
    const end = Math.min(start + size, items.length);
    page.replaceChildren(...[draw(items.slice(start, end))].flat());
    where.textContent = `${number(start + 1)}–${number(end)} of ${number(items.length)}`;
    [previous.disabled, next.disabled] = [start === 0, end === items.length];
    if (pressed?.disabled) other.focus();
  }
  turn(0);
  return element("div", {}, page, items.length > size && element("div.pager", {}, previous, next, where));
}
