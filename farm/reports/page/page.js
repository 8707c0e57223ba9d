// Shows the jobs that data.py encoded, a page at a time. Strings reach the document only as text.
"use strict";

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const jobs = data.jobs.map((row) => {
  const job = {};
  data.fields.forEach((field, column) => (job[field] = data.values[row[column]]));
  job.id = `${job.key}@${job.target}`;
  job.needsAction = false;
  return job;
});
const jobsById = new Map(jobs.map((job) => [job.id, job]));
for (const [kind, causes] of Object.entries(data.causes)) {
  for (const cause of causes) {
    for (const place of cause.jobs) Object.assign(jobs[place], { cause, needsAction: kind === "act" });
  }
}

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

// One job

function link(path, text) {
  return element("a", { href: `./${path.split("/").map(encodeURIComponent).join("/")}` }, text);
}

function withLinks(text) {
  const parts = text.split(/(https?:\/\/[^\s<>"]*[^\s<>".,;:)])/);
  return parts.map((part, n) => (n % 2 ? element("a", { href: part, rel: "noreferrer" }, part) : part));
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

function logOf(job) {
  const note = job.log === null ? "is left out of this page, to keep it small" : "is empty";
  return [link(`${job.folder}/${job.logName}`, job.logName), job.log ? block(job.log) : muted(` ${note}`)];
}

function filesOf(job) {
  const links = job.files.split("\n").map((name) => element("li", {}, link(`${job.folder}/${name}`, name)));
  return element("ul.files", {}, links);
}

function svg(name, attributes, ...children) {
  const made = document.createElementNS($("#textures").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// From zero, so that a small change looks small.
function sparkline(values) {
  const [top, step] = [Math.max(...values) || 1, 150 / (values.length - 1)];
  const points = values.map((value, run) => [4 + run * step, 24 - (20 * value) / top]);
  const [cx, cy] = points.at(-1);
  const marks = [svg("line", { x1: 4, x2: 154, y1: 24, y2: 24 }), svg("polyline", { points: points.join(" ") })];
  const title = svg("title", {}, `over ${values.length} runs: ${values.join(", ")}`);
  return svg("svg", { class: "spark", width: 160, height: 28, role: "img" }, title, ...marks, svg("circle", { cx, cy, r: 3 }));
}

function metricsOf(job) {
  const rows = job.metrics.split("\n").map((line) => {
    const [name, figure, values] = line.split("\t");
    const plot = element("span", {}, values && sparkline(values.split(" ").map(Number)));
    return [element("code", {}, name), element("span", {}, figure), plot];
  });
  return element("div.metrics", {}, rows.flat());
}

// A line is what error_maps.py wrote, unless a step left another file under such a name.
function errorMap(line) {
  try {
    const { name, shape, wrong, largest, rows } = JSON.parse(line);
    const [width, height] = [rows[0].length, rows.length];
    const cells = rows.flatMap((row, y) =>
      [...row].flatMap((shade, x) =>
        shade === "." ? [] : svg("rect", { x, y, width: 1, height: 1, class: shade === "!" ? "nan" : `shade${shade}` }),
      ),
    );
    const size = shape.reduce((product, n) => product * n, 1);
    const errors = [largest > 0 && `by up to ${Number(largest.toPrecision(3))}`, rows.join().includes("!") && "with NaN or infinity"];
    const words = [`${name}: ${number(wrong)} of ${counted(size, "element")} wrong`, ...errors.filter(Boolean)].join(", ");
    const side = Math.min(20, 320 / width);
    const frame = { viewBox: `0 0 ${width} ${height}`, width: width * side, height: Math.max(height * Math.min(side, 160 / height), 14) };
    const picture = svg("svg", { class: "errors", ...frame, preserveAspectRatio: "none", role: "img", "aria-label": words }, ...cells);
    const down = shape.length > 1 ? `. Down: the others (${shape.slice(0, -1).join("×")})` : "";
    const key = `Across: the last dimension (${shape.at(-1)})${down}. A darker shade is a tenfold larger error${rows.join().includes("!") ? ", and purple is NaN or infinity" : ""}.`;
    return element("div", {}, element("p", {}, words), size > 1 && [picture, element("p.muted", {}, key)]);
  } catch {
    return null;
  }
}

function factsOf(job, rerun = job.rerun) {
  const facts = {
    Message: job.message && block(job.message),
    Error: job.pictures && job.pictures.split("\n").map(errorMap),
    "Passed on": job.passedOn,
    "Says little": job.weak,
    "Known as": job.reason && withLinks(job.reason),
    Rerun: rerun && copyable(rerun),
    Folder: job.folder ? link(`${job.folder}/`, job.folder) : job.pruned && muted(`${job.pruned} is no longer kept`),
    Files: job.files && filesOf(job),
    Log: job.logName && logOf(job),
    "Executed on": job.device ?? "nothing: the program was not run",
    "Compiled for": job.arch,
    "GPU memory": job.memory,
    Xids: job.xids,
    Attempts: job.attempts,
    Time: job.time,
    "Not cached": job.uncached,
    Metrics: job.metrics && metricsOf(job),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return element("dl", {}, known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

const openJob = (job) => choose({ job: job.id });
const jobButton = (job) => element("button.id", { onclick: () => openJob(job) }, job.id);

function showJob() {
  const [dialog, job] = [$("dialog"), jobsById.get(chosen("job"))];
  if (!job) return dialog.close();
  const outcome = job.tone !== "pass" && element("p", {}, job.headline);
  const others = job.cause?.jobs.length - 1;
  const href = others > 0 && addressWith({ cause: job.cause.name }, "");
  const cause = href && element("a", { href }, `${counted(others, "other job")} of this cause`);
  const title = element("h3", { id: "opened" }, badge(job), " ", element("code", {}, job.id));
  const close = element("button", { onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(element("div.top", {}, element("div", {}, title, outcome, cause), close), factsOf(job));
  if (!dialog.open) dialog.showModal();
}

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

function showChanges({ since, versions, sections, modules, moved }) {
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
  const list = () => paged(moved, 5, (some) => some.map(movement));
  if (moved.length) $("#changes").append(fold("shelf", `${counted(moved.length, "metric")} moved, worst first`, list, true));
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
