// All that the reader has chosen is kept in the address alone, so a link, a reload and Back agree.
//
//   search, outcome, target   the table's filters
//   open, closed              the folds that are not as they start
//   page.NAME                 the page that a list is on
//   job, file                 what the dialog shows
//   at, y                     a part of the page, and how many pixels below the window's top it is
//
// A control never changes the page itself. It calls `choose`, and the page follows the address.
const FILTERS = ["search", "outcome", "target"];
const choices = () => new URLSearchParams(location.hash.slice(1));
const chosen = (key) => choices().get(key) ?? "";
const listed = (key) => chosen(key).split(" ").filter(Boolean);

function addressWith(changes) {
  const all = Object.entries({ ...Object.fromEntries(choices()), ...changes });
  return `#${new URLSearchParams(all.filter(([, value]) => value))}`;
}

// `part` is the element that the reader used, which a link should bring into view.
function choose(changes, { part, isNewStep = true } = {}) {
  if (Object.entries(changes).every(([key, value]) => chosen(key) === value)) return;
  notePosition();
  history[isNewStep ? "pushState" : "replaceState"](null, "", addressWith(changes));
  showChosen();
  notePosition(part);
}

// The position is kept beside a part, and not from the page's top, as windows differ in width.
const isShown = (part) => !part.parentElement.closest("details:not([open])") && !part.closest("[hidden]");
const parts = () => [...document.querySelectorAll("[data-part]")].filter(isShown);
const partNamed = (name) => parts().find((part) => part.dataset.part === name);

function isInView(part) {
  const { top, bottom } = part.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function notePosition(used = partNamed(chosen("at"))) {
  const part = used && isInView(used) ? used : parts().find(isInView);
  if (!part) return;
  const y = Math.round(part.getBoundingClientRect().top);
  const address = addressWith({ at: part.dataset.part, y: String(y) });
  // Browsers limit how often the address may change, and each key of a search comes here.
  if (address !== location.hash) history.replaceState(null, "", address);
}

function restorePosition() {
  const usual = [...FILTERS, "page.jobs"].some(chosen) ? "jobs" : "";
  const part = partNamed(chosen("at") || usual);
  if (!part) return scrollTo(0, 0);
  const { top, height } = part.getBoundingClientRect();
  const y = Number(chosen("y")) || 0;
  const wouldShow = y < innerHeight && y + height > 0;
  scrollBy(0, top - (wouldShow ? y : 0));
}
