// All that is known of one job.

function logOf(job) {
  const note = job.log === null ? "is left out of this page, to keep it small" : "is empty";
  return [fileLink(job, job.logName), job.log ? block(job.log) : muted(` ${note}`)];
}

function factsOf(job, rerun = job.rerun) {
  const facts = {
    Message: job.message && block(job.message),
    Error: job.pictures && job.pictures.split("\n").map(errorMap),
    "Passed on": job.passedOn,
    Reference: job.reference,
    Bound: job.judged,
    "Says little": job.weak,
    "Known as": job.reason && withLinks(job.reason),
    Rerun: rerun && copyable(rerun),
    Folder: job.folder ? element("a", { href: urlOf(`${job.folder}/`) }, job.folder) : job.pruned && muted(`${job.pruned} is no longer kept`),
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

// Why a job's failure is expected, and why its pass says little.
function notesOf(job) {
  return [job.reason && `Known: ${job.reason}`, job.weak && `Weak: ${job.weak}`].filter(Boolean);
}

function notes(members, most = 3) {
  const all = [...new Set(members.flatMap(notesOf))];
  const rest = all.length > most && element("span.note", {}, `and ${number(all.length - most)} more`);
  return [...all.slice(0, most).map((note) => element("span.note", {}, withLinks(note))), rest];
}

function jobView(job) {
  const title = [badge(job), " ", element("code", {}, job.id)];
  const outcome = job.tone !== "pass" && element("p", {}, job.headline);
  const others = job.cause?.jobs.length - 1;
  const cause = others > 0 && element("a", { href: `#cause=${job.cause.name}` }, `${counted(others, "other job")} of this cause`);
  return { title, under: [outcome, cause], body: factsOf(job) };
}

function absentJobView(id) {
  const caseOf = (text) => text.split(/[[@]/)[0];
  const related = jobs.filter((job) => caseOf(job.id) === caseOf(id));
  const list = element("ul", {}, related.slice(0, 10).map((job) => element("li", {}, badge(job), " ", jobButton(job))));
  const instead = related.length > 0 && [element("p", {}, `It has ${counted(related.length, "other job")} of that case:`), list];
  return absentView("job", id, instead);
}

function absentView(noun, name, instead) {
  const why = element("p.muted", {}, "The link may be for another run.");
  return { title: [`This run has no ${noun} `, element("code", {}, name)], under: [why], body: instead };
}

function chosenView() {
  if (chosen("cause")) return absentView("cause", chosen("cause")); // `revealCause` takes any other
  if (!chosen("job")) return null;
  const job = jobsById.get(chosen("job"));
  if (!job) return absentJobView(chosen("job"));
  return chosen("file") ? fileView(job, chosen("file")) : jobView(job);
}

const closeDialog = () => choose({ job: "", file: "", cause: "" });

function showDialog() {
  const [dialog, view] = [$("dialog"), chosenView()];
  if (!view) return dialog.close();
  const heading = element("div", {}, element("h3", { id: "opened" }, view.title), view.under);
  const close = element("button", { onclick: closeDialog }, "Close");
  dialog.replaceChildren(element("div.top", {}, heading, close), element("div", {}, view.body));
  if (dialog.open) close.focus();
  else dialog.showModal();
  dialog.scrollTop = 0;
}
