// What the reader has chosen is kept in the address alone, so a link, a reload and Back all agree.
const FILTERS = ["search", "outcome", "target"];
const chosen = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

function addressWith(changes, from = location.hash) {
  const choices = Object.entries({ ...Object.fromEntries(new URLSearchParams(from.slice(1))), ...changes });
  return `#${new URLSearchParams(choices.filter(([, value]) => value))}`;
}

function choose(changes, isNewStep = true) {
  if (Object.entries(changes).every(([key, value]) => chosen(key) === value)) return;
  history[isNewStep ? "pushState" : "replaceState"](null, "", addressWith(changes));
  showChosen();
}
