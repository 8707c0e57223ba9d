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
const block = (text) => element("pre", { tabIndex: 0 }, text);

function badge(job, name = "span", properties = {}) {
  const made = element(`${name}.badge.${job.tone}`, properties, job.label, job.weak && element("small", {}, " weak"));
  made.dataset.label = job.label;
  made.classList.toggle("weak", Boolean(job.weak));
  return made;
}

function withLinks(text) {
  const pieces = text.split(/(https?:\/\/[^\s<>"]*[^\s<>".,;:)])/);
  return pieces.map((piece, n) => (n % 2 ? element("a", { href: piece, rel: "noreferrer" }, piece) : piece));
}

function svg(name, attributes, ...children) {
  const made = document.createElementNS($("#textures").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function copyable(command) {
  const [text, button] = [block(command), element("button", { ariaLive: "polite" }, "Copy")];
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return element("div.rerun", {}, text, button);
}

// Makes an element a part of the page that `showChosen` updates, by calling `follow`.
function following(name, made, follow) {
  made.dataset.part = name;
  made.follow = follow;
  follow();
  return made;
}

// Returns the changes to the address that leave these folds open, or closed.
function folding(names, isOpen, startsOpen = false) {
  const key = startsOpen ? "closed" : "open";
  const others = listed(key).filter((name) => !names.includes(name));
  return { [key]: (isOpen === startsOpen ? others : [...others, ...names]).join(" ") };
}

// Its content is made when it is first opened.
function fold(kind, name, heading, content, startsOpen = false) {
  const summary = element("summary", {}, heading);
  const details = element(`details.${kind}`, {}, summary);
  const isOpen = () => (startsOpen ? !listed("closed").includes(name) : listed("open").includes(name));
  const set = (open) => choose(folding([name], open, startsOpen), { part: details });
  summary.onclick = (event) => {
    if (event.target.closest("a")) return;
    event.preventDefault();
    set(!isOpen());
  };
  // The browser opens a fold by itself when its own search finds a word there.
  details.ontoggle = () => details.isConnected && details.open && !isOpen() && set(true);
  return following(name, details, () => {
    details.open = isOpen();
    if (details.open && details.children.length === 1) details.append(element("div", {}, content()));
  });
}

// Returns the change to the address that puts a list on a page, counted from 1.
const paging = (name, page) => ({ [`page.${name}`]: page > 1 ? String(page) : "" });

function paged(name, items, size, draw) {
  const [content, where] = [element("div"), element("output.muted")];
  const previous = element("button", { onclick: () => turn(-1, previous, next) }, "Previous");
  const next = element("button", { onclick: () => turn(1, next, previous) }, "Next");
  const list = element("div", {}, content, items.length > size && element("div.pager", {}, previous, next, where));
  const last = Math.max(Math.ceil(items.length / size), 1);
  let shown;

  function turn(by, pressed, other) {
    choose(paging(name, shown + by));
    if (pressed.disabled) other.focus({ preventScroll: true });
    const owner = list.parentElement.closest("[data-part]");
    if (list.getBoundingClientRect().top < 0) owner.scrollIntoView();
    notePosition(owner);
  }

  return following(`page.${name}`, list, () => {
    const page = Math.min(Math.max(parseInt(chosen(`page.${name}`)) || 1, 1), last);
    if (page === shown) return;
    shown = page;
    const [start, end] = [(page - 1) * size, Math.min(page * size, items.length)];
    content.replaceChildren(...[draw(items.slice(start, end))].flat());
    where.textContent = `${number(start + 1)}–${number(end)} of ${number(items.length)}`;
    [previous.disabled, next.disabled] = [page === 1, page === last];
  });
}
