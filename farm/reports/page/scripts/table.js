// The table of all jobs, and its filters.

const targets = [...new Set(jobs.map((job) => job.target))].sort();

function hasOutcome(job, outcome) {
  if (outcome === "act") return job.needsAction;
  if (outcome === "weak") return Boolean(job.weak);
  return job.label === outcome;
}

function matching() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [outcome, target] = [$("#outcome").value, $("#target").value];
  const textOf = (job) => (job.text ??= [job.id, job.label, job.status, job.stage, job.headline, job.message, ...notesOf(job)].join("\n").toLowerCase());
  return jobs.filter(
    (job) =>
      (!target || job.target === target) &&
      (!outcome || hasOutcome(job, outcome)) &&
      words.every((word) => textOf(job).includes(word)),
  );
}

function cell(job) {
  const name = job && `${job.label}${job.weak ? " weak" : ""} ${job.id}`;
  const made = element("td", {}, job && badge(job, "button", { onclick: () => openJob(job), title: job.headline, ariaLabel: name }));
  if (job) made.dataset.target = job.target;
  return made;
}

// A long name breaks between its parameters, and not within a word.
const breakable = (key) => key.split(/(?<=::|[[,])/).flatMap((piece) => [piece, element("wbr")]);

function table(rows) {
  const columns = targets.filter((target) => rows.some((row) => row.some((job) => job.target === target)));
  const head = ["Case", ...columns].map((name) => element("th", { scope: "col" }, name));
  const body = rows.map((row) => {
    const cells = columns.map((target) => cell(row.find((job) => job.target === target)));
    return element("tr", {}, element("th.id", { scope: "row" }, breakable(row[0].key), notes(row)), cells);
  });
  return element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body));
}

// Where the targets leave the names too little room, each case's jobs go under its name.
function fitTable() {
  const grid = $("#grid");
  grid.classList.remove("stacked");
  grid.classList.toggle("stacked", grid.scrollWidth > grid.clientWidth);
}

function showTable() {
  const [found, byCase] = [matching(), new Map()];
  for (const job of [...found.filter((job) => job.needsAction), ...found.filter((job) => !job.needsAction)]) {
    if (!byCase.has(job.key)) byCase.set(job.key, []);
    byCase.get(job.key).push(job);
  }
  $("#matches").textContent = `${number(found.length)} of ${counted(jobs.length, "job")}`;
  $("#grid").replaceChildren(found.length ? paged("jobs", [...byCase.values()], 25, table) : element("p.muted", {}, "No job matches."));
}

function showControls() {
  const present = new Set(jobs.map((job) => job.label));
  const labels = data.labels.filter((label) => present.has(label));
  $("#outcome").append(new Option("all", ""), new Option("needs action", "act"), ...labels.map((label) => new Option(label)));
  if (jobs.some((job) => job.weak)) $("#outcome").append(new Option("weak pass", "weak"));
  $("#target").append(new Option("all", ""), ...targets.map((target) => new Option(target)));
  // All the keys of one search are one step back.
  let lastUsed;
  $(".controls").addEventListener("input", ({ target: { id, value } }) => {
    choose({ [id]: value, ...paging("jobs", 1) }, { part: $("#jobs"), isNewStep: id !== "search" || lastUsed !== id });
    lastUsed = id;
  });
  $("#search").addEventListener("change", () => (lastUsed = null));
  addEventListener("popstate", () => (lastUsed = null));
}

let shownFilters;

function followFilters() {
  const filters = JSON.stringify(FILTERS.map(chosen));
  if (filters === shownFilters) return;
  shownFilters = filters;
  for (const key of FILTERS) {
    const control = $(`#${key}`);
    // A link from another run may name an outcome or a target that this one lacks.
    if (control.options && ![...control.options].some(({ value }) => value === chosen(key))) control.append(new Option(chosen(key)));
    if (control.value !== chosen(key)) control.value = chosen(key);
  }
  showTable();
}
