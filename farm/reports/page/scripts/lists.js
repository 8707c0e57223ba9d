// The lists of changes and of causes, each shown a page at a time.

// What changed

function change([subject, was]) {
  const job = typeof subject === "number" && jobs[subject];
  const before = was && muted(job ? ` (was ${was})` : `was ${was}`);
  const name = job ? jobButton(job) : element("code", {}, subject);
  const now = job ? [badge(job), job.tone !== "pass" && job.headline] : [];
  return element("div.change", {}, name, element("div", {}, now, before, job && notes([job])));
}

function movement([place, words]) {
  return element("div.change", {}, jobButton(jobs[place]), element("div", {}, words));
}

function shelfOfChanges(name, heading, items, draw, startsOpen) {
  return fold("shelf", name, heading, () => paged(name, items, 5, (some) => some.map(draw)), startsOpen);
}

function showChanges({ since, versions, sections, modules, moved, margins }) {
  const upgrades = versions.map(([name, was, now]) => element("li", {}, element("code", {}, name), ` ${was} → ${now}`));
  const shelves = Object.entries(sections).map(([heading, changes]) => {
    const isRoutine = heading !== "less tested" && !jobs[changes[0][0]]?.needsAction;
    const summary = `${number(changes.length)} ${heading}`;
    return shelfOfChanges(heading.replaceAll(" ", "-"), summary, changes, change, !isRoutine);
  });
  $("#changes").append(
    element("h2", {}, `What changed since ${since}`),
    element("ul", { id: "versions" }, upgrades),
    ...(shelves.length ? shelves : [element("p.muted", {}, "No job has changed.")]),
  );
  if (margins.length) $("#changes").append(shelfOfChanges("margins", `${counted(margins.length, "job")} moved towards a bound`, margins, movement, true));
  if (moved.length) $("#changes").append(shelfOfChanges("metrics", `${counted(moved.length, "metric")} moved, worst first`, moved, movement, true));
  if (modules) $("#changes").append(element("p.muted", {}, modules));
  $("#changes").hidden = false;
}

// Failures by cause

const CAUSES_ON_A_PAGE = 10;
const SHELVES = { allowed: "Flaky, and allowed", known: "Known failures", unrun: "Not executed" };

function jobList(name, places) {
  return paged(name, places, 10, (some) => element("ul", {}, some.map((place) => element("li", {}, jobButton(jobs[place])))));
}

function causeOf({ name, jobs: places, rerun }) {
  const [first, isAlone] = [jobs[places[0]], places.length === 1];
  const isOneCase = places.every((place) => jobs[place].key.split("[")[0] === first.key.split("[")[0]);
  const count = !isAlone && muted(counted(places.length, "job") + (isOneCase ? " of " : ""));
  const who = element("span", {}, count, isOneCase && element("code.muted", {}, isAlone ? first.id : first.key.split("[")[0]));
  const what = element("span", {}, first.headline, notes(places.map((place) => jobs[place])));
  const content = () =>
    isAlone ? factsOf(first, rerun) : [rerun && copyable(rerun), jobList(name, places), element("h3.muted", {}, "The first of them"), factsOf(first, null)];
  return fold("cause", name, [badge(first), what, who], content);
}

function showCauses() {
  const list = (kind) => paged(kind, data.causes[kind], CAUSES_ON_A_PAGE, (some) => some.map(causeOf));
  const sizeOf = (causes) => `${counted(causes.flatMap((cause) => cause.jobs).length, "job")}, ${counted(causes.length, "cause")}`;
  const shelves = Object.entries(SHELVES)
    .filter(([kind]) => data.causes[kind].length)
    .map(([kind, heading]) => fold("shelf", kind, `${heading}: ${sizeOf(data.causes[kind])}`, () => list(kind)));
  $("#causes").append(element("h2", {}, `Needs action: ${sizeOf(data.causes.act)}`), list("act"));
  $("#expected").append(element("h2", {}, "Needs no action"), ...shelves);
  [$("#causes").hidden, $("#expected").hidden] = [!data.causes.act.length, !shelves.length];
}

// Replaces `cause=NAME` in the address by the shelf, the page and the position that show that cause.
function revealCause() {
  const name = chosen("cause");
  for (const [kind, causes] of Object.entries(data.causes)) {
    const place = causes.findIndex((cause) => cause.name === name);
    if (place < 0) continue;
    const folds = folding(kind in SHELVES ? [kind, name] : [name], true);
    const page = paging(kind, Math.floor(place / CAUSES_ON_A_PAGE) + 1);
    history.replaceState(null, "", addressWith({ cause: "", ...folds, ...page, at: name, y: "" }));
  }
}

// The jobs that a stopped run did not reach

function showUnreached() {
  const count = jobs.filter((job) => job.tone === "unreached").length;
  if (!count) return;
  const advice = element("p", {}, "The run stopped early. This command runs the rest:");
  $("#unreached").append(element("h2", {}, `Not run: ${counted(count, "job")}`), advice, copyable(data.resume));
  $("#unreached").hidden = false;
}
