// All that is known of one job.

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
    Reference: job.reference,
    Bound: job.judged,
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
