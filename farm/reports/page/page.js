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
for (const place of data.causes.act.flat()) jobs[place].needsAction = true;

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
const badge = (job) => element(`span.badge.${job.tone}`, {}, job.label);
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

function paged(items, size, draw) {
  const [page, where] = [element("div"), element("output.muted")];
  const previous = element("button", { onclick: () => turn(-size, previous, next) }, "Previous");
  const next = element("button", { onclick: () => turn(size, next, previous) }, "Next");
  let start = 0;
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
  };
  return element("div.rerun", {}, text, button);
}

function logOf(job) {
  const note = job.log === null ? "is left out of this page, to keep it small" : "is empty";
  return [link(`${job.folder}/${job.logName}`, job.logName), job.log ? block(job.log) : muted(` ${note}`)];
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

function factsOf(job) {
  const facts = {
    Message: job.message && block(job.message),
    "Passed on": job.passedOn,
    "Says little": job.weak,
    "Known as": job.reason && withLinks(job.reason),
    Rerun: job.rerun && copyable(job.rerun),
    Folder: job.folder ? link(`${job.folder}/`, job.folder) : job.pruned && muted(`${job.pruned} is no longer kept`),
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

function openJob(job) {
  const dialog = $("dialog");
  const outcome = job.tone !== "pass" && element("p", {}, job.headline);
  const title = element("h3", { id: "opened" }, badge(job), " ", element("code", {}, job.id));
  const close = element("button", { onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(element("div.top", {}, element("div", {}, title, outcome), close), factsOf(job));
  dialog.showModal();
}

// What changed

function change([subject, was]) {
  const job = typeof subject === "number" && jobs[subject];
  const before = was && muted(job ? ` (was ${was})` : `was ${was}`);
  const name = job ? element("button.id", { onclick: () => openJob(job) }, job.id) : element("code", {}, subject);
  const now = job ? [badge(job), job.tone !== "pass" && job.headline] : [];
  return element("div.change", {}, name, element("div", {}, now, before));
}

function movement([place, words]) {
  const name = element("button.id", { onclick: () => openJob(jobs[place]) }, jobs[place].id);
  return element("div.change", {}, name, element("div", {}, words));
}

function showChanges({ since, versions, sections, modules, moved }) {
  const upgrades = versions.map(([name, was, now]) => element("li", {}, element("code", {}, name), ` ${was} → ${now}`));
  const shelves = Object.entries(sections).map(([heading, changes]) => {
    const isRoutine = ["added", "removed"].includes(heading) && !jobs[changes[0][0]]?.needsAction;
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

function cause(places) {
  const first = jobs[places[0]];
  const member = (place) => {
    const job = jobs[place];
    return fold("job", element("code", {}, job.id), () => factsOf(job), job === first);
  };
  const isAlone = places.length === 1;
  const who = isAlone ? element("code.muted", {}, first.id) : muted(counted(places.length, "job"));
  const summary = [badge(first), element("span", {}, first.headline), who];
  return fold("cause", summary, () => (isAlone ? factsOf(first) : paged(places, 20, (some) => some.map(member))));
}

function showCauses({ act, allowed, known, unrun }) {
  const list = (groups) => paged(groups, 10, (some) => some.map(cause));
  const sizeOf = (groups) => `${counted(groups.flat().length, "job")}, ${counted(groups.length, "cause")}`;
  const shelves = Object.entries({ "Flaky, and allowed": allowed, "Known failures": known, "Not executed": unrun })
    .filter(([, groups]) => groups.length)
    .map(([heading, groups]) => fold("shelf", `${heading}: ${sizeOf(groups)}`, () => list(groups)));
  const urgent = act.length
    ? [element("h2", {}, `Needs action: ${sizeOf(act)}`), list(act)]
    : [element("h2", {}, "No failure needs action")];
  $("#causes").append(...urgent, ...shelves);
  $("#causes").hidden = !act.length && !shelves.length;
}

// The grid

const targets = [...new Set(jobs.map((job) => job.target))].sort();

function matching() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [outcome, target] = [$("#outcome").value, $("#target").value];
  const textOf = (job) => (job.text ??= [job.id, job.headline, job.message, job.reason].join("\n").toLowerCase());
  return jobs.filter(
    (job) =>
      (!target || job.target === target) &&
      (!outcome || (outcome === "act" ? job.needsAction : job.label === outcome)) &&
      words.every((word) => textOf(job).includes(word)),
  );
}

function cell(job) {
  const properties = job && { onclick: () => openJob(job), title: job.headline, ariaLabel: `${job.label} ${job.id}` };
  return element("td", {}, job && element(`button.badge.${job.tone}`, properties, job.label));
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
  $(".controls").addEventListener("input", showGrid);
}

if (data.diff) showChanges(data.diff);
showCauses(data.causes);
showControls();
showGrid();
