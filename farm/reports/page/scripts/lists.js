// The lists of changes, causes and jobs, each shown a page at a time.

// What changed

function change([subject, was]) {
  const job = typeof subject === "number" && jobs[subject];
  const before = was && muted(job ? ` (was ${was})` : `was ${was}`);
  const name = job ? jobButton(job) : element("code", {}, subject);
  const now = job ? [badge(job), job.tone !== "pass" && job.headline] : [];
  return element("div.change", {}, name, element("div", {}, now, before));
}

function movement([place, words]) {
  return element("div.change", {}, jobButton(jobs[place]), element("div", {}, words));
}

function showChanges({ since, versions, sections, modules, moved, margins }) {
  const upgrades = versions.map(([name, was, now]) => element("li", {}, element("code", {}, name), ` ${was} → ${now}`));
  const shelves = Object.entries(sections).map(([heading, changes]) => {
    const isRoutine = heading !== "less tested" && !jobs[changes[0][0]]?.needsAction;
    const summary = `${number(changes.length)} ${heading}`;
    return fold("shelf", summary, () => paged(changes, 5, (some) => some.map(change)), !isRoutine);
  });
  $("#changes").append(
    element("h2", {}, `What changed since ${since}`),
    element("ul", { id: "versions" }, upgrades),
    ...(shelves.length ? shelves : [element("p.muted", {}, "No job has changed.")]),
  );
  const list = (movements) => () => paged(movements, 5, (some) => some.map(movement));
  if (margins.length) $("#changes").append(fold("shelf", `${counted(margins.length, "job")} moved towards a bound`, list(margins), true));
  if (moved.length) $("#changes").append(fold("shelf", `${counted(moved.length, "metric")} moved, worst first`, list(moved), true));
  if (modules) $("#changes").append(element("p.muted", {}, modules));
  $("#changes").hidden = false;
}

// Failures by cause

let openedCause;

function causeOf({ name, jobs: places, rerun }) {
  const [first, isAlone] = [jobs[places[0]], places.length === 1];
  const isOneCase = places.every((place) => jobs[place].key.split("[")[0] === first.key.split("[")[0]);
  const count = !isAlone && muted(counted(places.length, "job") + (isOneCase ? " of " : ""));
  const who = element("span", {}, count, isOneCase && element("code.muted", {}, isAlone ? first.id : first.key.split("[")[0]));
  const members = (some) => element("ul", {}, some.map((place) => element("li", {}, jobButton(jobs[place]))));
  const content = () =>
    isAlone ? factsOf(first, rerun) : [rerun && copyable(rerun), paged(places, 10, members), element("h3.muted", {}, "The first of them"), factsOf(first, null)];
  const details = fold("cause", [badge(first), element("span", {}, first.headline), who], content, name === openedCause);
  details.dataset.name = name;
  details.firstChild.onclick = () => {
    if (!details.open || openedCause === name) choose({ cause: (openedCause = details.open ? "" : name) });
  };
  return details;
}

function showCauses() {
  openedCause = chosen("cause");
  const { act, allowed, known, unrun } = data.causes;
  const placeIn = (causes) => causes.findIndex(({ name }) => name === openedCause);
  const list = (causes) => paged(causes, 10, (some) => some.map(causeOf), placeIn(causes));
  const sizeOf = (causes) => `${counted(causes.flatMap((cause) => cause.jobs).length, "job")}, ${counted(causes.length, "cause")}`;
  const shelves = Object.entries({ "Flaky, and allowed": allowed, "Known failures": known, "Not executed": unrun })
    .filter(([, causes]) => causes.length)
    .map(([heading, causes]) => fold("shelf", `${heading}: ${sizeOf(causes)}`, () => list(causes), placeIn(causes) >= 0));
  $("#causes").replaceChildren(element("h2", {}, `Needs action: ${sizeOf(act)}`), list(act));
  $("#expected").replaceChildren(element("h2", {}, "Needs no action"), ...shelves);
  [$("#causes").hidden, $("#expected").hidden] = [!act.length, !shelves.length];
  $(".cause[open]")?.scrollIntoView();
}

// The grid

const targets = [...new Set(jobs.map((job) => job.target))].sort();

function matching() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [outcome, target] = [$("#outcome").value, $("#target").value];
  const textOf = (job) => (job.text ??= [job.id, job.label, job.status, job.stage, job.headline, job.message, job.reason].join("\n").toLowerCase());
  return jobs.filter(
    (job) =>
      (!target || job.target === target) &&
      (!outcome || (outcome === "act" ? job.needsAction : job.label === outcome)) &&
      words.every((word) => textOf(job).includes(word)),
  );
}

function cell(job) {
  const properties = job && { onclick: () => openJob(job), title: job.headline, ariaLabel: `${job.label} ${job.id}` };
  const made = element("td", {}, job && element(`button.badge.${job.tone}.${job.label}`, properties, job.label));
  if (job) made.dataset.target = job.target;
  return made;
}

function table(rows, columns) {
  const head = ["Case", ...columns].map((name) => element("th", { scope: "col" }, name));
  const body = rows.map((row) => {
    const cells = columns.map((target) => cell(row.find((job) => job.target === target)));
    return element("tr", {}, element("th.id", { scope: "row" }, row[0].key), cells);
  });
  return element("div.scroll", {}, element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body)));
}

function showGrid() {
  const [found, byCase] = [matching(), new Map()];
  for (const job of [...found.filter((job) => job.needsAction), ...found.filter((job) => !job.needsAction)]) {
    if (!byCase.has(job.key)) byCase.set(job.key, []);
    byCase.get(job.key).push(job);
  }
  const columns = $("#target").value ? [$("#target").value] : targets;
  $("#matches").textContent = `${number(found.length)} of ${counted(jobs.length, "job")}`;
  $("#grid").replaceChildren(
    found.length ? paged([...byCase.values()], 25, (rows) => table(rows, columns)) : element("p.muted", {}, "No job matches."),
  );
}

function showControls() {
  const present = new Set(jobs.map((job) => job.label));
  const labels = data.labels.filter((label) => present.has(label));
  $("#outcome").append(new Option("all", ""), new Option("needs action", "act"), ...labels.map((label) => new Option(label)));
  $("#target").append(new Option("all", ""), ...targets.map((target) => new Option(target)));
  // All the keys of one search are one step back.
  let lastUsed;
  $(".controls").addEventListener("input", ({ target: { id, value } }) => {
    choose({ [id]: value }, id !== "search" || lastUsed !== id);
    lastUsed = id;
  });
  $("#search").addEventListener("change", () => (lastUsed = null));
  addEventListener("popstate", () => (lastUsed = null));
}

let shownFilters;

function showChosen() {
  const filters = JSON.stringify(FILTERS.map(chosen));
  if (filters !== shownFilters) {
    for (const key of FILTERS) {
      const control = $(`#${key}`);
      // A link from another run may name an outcome or a target that this one lacks.
      if (control.options && ![...control.options].some(({ value }) => value === chosen(key))) control.append(new Option(chosen(key)));
      if (control.value !== chosen(key)) control.value = chosen(key);
    }
    shownFilters = filters;
    showGrid();
  }
  if (chosen("cause") !== openedCause) showCauses();
  showJob();
}

if (data.diff) showChanges(data.diff);
showControls();
showChosen();
if (FILTERS.some(chosen) && !chosen("cause")) $("#jobs").scrollIntoView();
addEventListener("hashchange", showChosen);
$("dialog").addEventListener("close", () => $("dialog").open || (jobsById.has(chosen("job")) && choose({ job: "" })));
