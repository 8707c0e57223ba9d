// The files of a job's folder: what each is, and a viewer for those that are text.

// The most useful first. A file is of the first kind whose pattern it matches.
const FILE_KINDS = [
  [/^report\.md$/, "A bug report, ready to paste"],
  [/^repro\.sh$/, "A script that runs the steps again"],
  [/^source\/reference(_\d+)?\.py$/, "The reference"],
  [/^source\//, "The program and its files"],
  [/\.log$/, "What each step printed"],
  [/\.pass\.txt$/, "The pass that was running"],
  [/\.before-pass\.mlir/, "The IR just before that pass"],
  [/(^|\/)0-import\.(?!cost\.json)/, "The IR as imported"],
  [/(^|\/)\d+-[^/]*\.mlir(\.lean)?$/, "The IR after each pass step"],
  [/\/built\//, "What the compiler made"],
  [/^reference[^/]*\.mlir/, "The IR that the reference ran"],
  [/^inputs\/|^input-types\.txt$/, "The inputs"],
  [/^expected\//, "The expected outputs"],
  [/\/actual\//, "The actual outputs"],
  [/^reference-bounds/, "The true values and their bounds"],
  [/^weights\//, "The model's weights"],
  [/^(failure\.json|steps\.json|replay\.pyz)$/, "For repro.sh, farm reduce and farm locate"],
  [/(?:)/, "Other files"],
];
const BINARY = /\.(npy|npz|pyz|pickle|vmfb|so|o|bin|cubin|onnx|pt2|mlirbc|irpa|safetensors)$|^weights\//;
const MOST_BYTES_SHOWN = 1 << 20;

// A server sends a file of an unknown type as a download, so a served page shows it itself.
// A page opened from disk may not read other files, and leaves them to the browser.
const isServed = location.protocol !== "file:";

const urlOf = (path) => `./${path.split("/").map(encodeURIComponent).join("/")}`;
const kindOf = (name) => FILE_KINDS.find(([pattern]) => pattern.test(name))[1];
const namesOf = (job) => job.files?.split("\n") ?? [];

function fileLink(job, name) {
  const url = urlOf(`${job.folder}/${name}`);
  if (BINARY.test(name)) return element("a.binary", { href: url, download: "", title: "Download" }, name);
  if (!isServed) return element("a", { href: url }, name);
  const changes = { job: job.id, file: name };
  return element("a", { href: addressWith(changes), onclick: choosing(changes) }, name);
}

// A plain click changes this page's address. Any other is the browser's, as for a new tab.
const choosing = (changes) => (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  choose(changes);
};

function filesOf(job) {
  const rows = FILE_KINDS.flatMap(([, kind]) => {
    const links = namesOf(job).filter((name) => kindOf(name) === kind).map((name) => element("li", {}, fileLink(job, name)));
    return links.length ? [element("dt", {}, kind), element("dd", {}, element("ul", {}, links))] : [];
  });
  return element("dl.files", {}, rows);
}

// Stops reading at the limit, since IR can run to gigabytes.
async function readStart(url) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  const [reader, chunks] = [response.body.getReader(), []];
  for (let size = 0; size <= MOST_BYTES_SHOWN; ) {
    const { value, done } = await reader.read();
    if (done) break;
    chunks.push(value);
    size += value.length;
  }
  await reader.cancel();
  const start = new Blob(chunks);
  return { text: await start.slice(0, MOST_BYTES_SHOWN).text(), isCut: start.size > MOST_BYTES_SHOWN };
}

async function contentOf(url) {
  if (!isServed) return element("a", { href: url }, "Open the file");
  try {
    const { text, isCut } = await readStart(url);
    if (text.includes("\0")) return muted("This file is not text.");
    if (!text) return muted("This file is empty.");
    return element("div.file", {}, isCut && element("p", {}, "This is its first 1 MiB. Download it for the rest."), block(text));
  } catch (error) {
    return muted(`This file could not be read: ${error.message}.`);
  }
}

function fileView(job, name) {
  const back = element("a", { href: addressWith({ file: "" }), onclick: choosing({ file: "" }) }, `Back to ${job.id}`);
  // Only a file that the page lists is fetched, whatever a link asks for.
  if (name !== job.logName && !namesOf(job).includes(name)) return absentView("file", name, back);
  const url = urlOf(`${job.folder}/${name}`);
  const download = element("a", { href: url, download: "" }, "Download");
  const body = element("div", {}, muted("Loading…"));
  contentOf(url).then((content) => body.replaceChildren(content));
  return { title: element("code", {}, name), under: [element("p", {}, kindOf(name)), back, " · ", download], body };
}
