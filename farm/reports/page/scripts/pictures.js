// The pictures in a job's details: its metrics over time, and where its outputs are wrong.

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

const rounded = (value) => Number(value.toPrecision(3));
const shadeClass = (shade) => (shade === "!" ? "nan" : `shade${shade}`);

// Shade 4 has the errors within a tenth of the largest, and each lower shade the next tenth.
function meaningOf(shade, largest) {
  if (shade === "!") return "NaN or infinity";
  if (!largest) return "wrong";
  const most = largest / 10 ** (4 - shade);
  return shade === "1" ? `off by up to ${rounded(most)}` : `off by ${rounded(most / 10)} to ${rounded(most)}`;
}

// The key shows the shades themselves, since words such as "darker" hold in only one colour scheme.
function keyOf(rows, largest) {
  const swatch = (...marks) => svg("svg", { class: "swatch", width: 12, height: 12 }, ...marks);
  const present = [..."1234!"].filter((shade) => rows.some((row) => row.includes(shade)));
  const entries = present.map((shade) =>
    element("li", {}, swatch(svg("rect", { width: 12, height: 12, class: shadeClass(shade) })), meaningOf(shade, largest)),
  );
  return element("ul.legend", {}, element("li", {}, swatch(), "right"), entries);
}

// A line is what error_maps.py wrote, unless a step left another file under such a name.
function errorMap(line) {
  try {
    const { name, shape, wrong, largest, rows } = JSON.parse(line);
    const [width, height] = [rows[0].length, rows.length];
    const cells = rows.flatMap((row, y) =>
      [...row].flatMap((shade, x) =>
        shade === "." ? [] : svg("rect", { x, y, width: 1, height: 1, class: shadeClass(shade) }),
      ),
    );
    const size = shape.reduce((product, n) => product * n, 1);
    const errors = [largest > 0 && `by up to ${rounded(largest)}`, rows.join().includes("!") && "with NaN or infinity"];
    const words = [`${name}: ${number(wrong)} of ${counted(size, "element")} wrong`, ...errors.filter(Boolean)].join(", ");
    const side = Math.min(20, 320 / width);
    const frame = { viewBox: `0 0 ${width} ${height}`, width: width * side, height: Math.max(height * Math.min(side, 160 / height), 14) };
    const picture = svg("svg", { class: "errors", ...frame, preserveAspectRatio: "none", role: "img", "aria-label": words }, ...cells);
    const down = shape.length > 1 ? `. Down: the others (${shape.slice(0, -1).join("×")})` : "";
    const axes = element("p.muted", {}, `Across: the last dimension (${shape.at(-1)})${down}.`);
    return element("div", {}, element("p", {}, words), size > 1 && [picture, keyOf(rows, largest), axes]);
  } catch {
    return null;
  }
}
