// Text from the data reaches the page through textContent and the canvas alone.
const data = JSON.parse(document.getElementById("data").textContent);
const numbers = new Intl.NumberFormat("en-US");
const counted = (count, noun) => `${numbers.format(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function heatMap(section, grid, marks) {
  const NAMED_ROWS = 8, MAX_ROWS = 100, LINE = 16, AXIS = 20;
  const packed = Uint8Array.from(atob(grid.cells), (char) => char.charCodeAt(0));
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const cells = new Uint32Array(await new Response(inflated).arrayBuffer());
  const { nodes, columns } = grid;
  const [measure, filter, zoomOut, legend, scale, tip, worst, all] =
    ["select", "input", "button", ".legend", "#scale", "output", "#worst", "#all"]
      .map((selector) => section.querySelector(selector));
  const count = (node, column, failed) => cells[2 * (column * nodes.length + node) + failed];
  const rowOf = new Map(nodes.map((name, node) => [name, node]));
  const verdicts = new Map(
    marks.filter(([name]) => rowOf.has(name)).map(([name, at]) => [rowOf.get(name), at]));
  const stamp = (time) => new Date(time * 1000).toISOString().replace("T", " ");
  let zoomed = null;

  // The highest count of each node, for all jobs and for failed ones.
  const peaks = [0, 1].map((failed) => {
    const peak = new Uint32Array(nodes.length);
    for (let column = 0; column < columns; column++)
      for (let node = 0; node < nodes.length; node++)
        peak[node] = Math.max(peak[node], count(node, column, failed));
    return peak;
  });

  function draw() {
    const style = getComputedStyle(section), colour = (name) => style.getPropertyValue(name).trim();
    const failed = Number(measure.value === "failed"), peak = peaks[failed];
    const ramp = colour(failed ? "--heat" : "--busy").split(" "), calm = colour("--calm");
    const top = Math.max(32, peak.reduce((a, b) => Math.max(a, b)));
    const steps = ramp.map((_, step) => Math.round(top ** (step / ramp.length)));
    const shade = (value) => value ? ramp[steps.findLastIndex((least) => value >= least)] : calm;
    const swatch = (fill, text) => element("span", {},
      element("i", { className: "swatch", style: `background: ${fill}` }), text);
    legend.replaceChildren(
      ...failed ? [swatch(calm, "none failed")] : [],
      ...steps.map((least, step) => swatch(ramp[step], `${numbers.format(least)}+`)),
      ...verdicts.size ? [element("span", {}, "▼ verdict")] : []);

    function paint(canvas, bands, height, axis) {
      const width = canvas.clientWidth, gutter = Math.min(150, width / 4);
      const cell = (width - gutter) / columns, bottom = bands.length * height;
      canvas.style.height = `${bottom + axis}px`;
      canvas.width = width * devicePixelRatio;
      canvas.height = (bottom + axis) * devicePixelRatio;
      const pen = canvas.getContext("2d"), edge = (column) => Math.round(gutter + column * cell);
      pen.scale(devicePixelRatio, devicePixelRatio);
      pen.font = `11px ${style.fontFamily}`;
      pen.textBaseline = "middle";
      // A band shows its worst node, not its mean: one in 20,000 must still stand out.
      const worstOf = (band, column) => {
        let found, most = -1;
        for (const node of band)
          if (count(node, column, 0) && count(node, column, failed) > most)
            [found, most] = [node, count(node, column, failed)];
        return found;
      };
      // Where not every row has room for a name, those with a verdict get theirs first.
      const room = Math.ceil(12 / height), labels = new Map();
      const offer = (row, node) => {
        if (node !== undefined && ![...labels.keys()].some((other) => Math.abs(other - row) < room))
          labels.set(row, node);
      };
      bands.forEach((band, row) => offer(row, band.find((node) => verdicts.has(node))));
      bands.forEach((band, row) => row % (room > 1 ? 3 * room : 1) || offer(row, band[0]));
      bands.forEach((band, row) => {
        const y = row * height;
        for (let column = 0; column < columns; column++) {
          const node = worstOf(band, column);
          if (node === undefined) continue;
          pen.fillStyle = shade(count(node, column, failed));
          pen.fillRect(edge(column), y, edge(column + 1) - edge(column) - (cell > 5),
            height - (height > 5));
        }
        if (!labels.has(row)) return;
        let label = nodes[labels.get(row)].slice(0, 40);
        while (label.length > 2 && pen.measureText(label).width > gutter - 10)
          label = `${label.slice(0, -2)}…`;
        pen.fillStyle = colour(verdicts.has(labels.get(row)) ? "--ink" : "--quiet");
        pen.fillText(label, 0, Math.min(bottom, y + Math.max(6, height / 2)));
      });
      [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [colour("--ink"), colour("--card"), 3];
      bands.forEach((band, row) => {
        for (const node of band.filter((each) => verdicts.has(each))) {
          const column = (verdicts.get(node) - grid.start) / grid.width;
          if (column < 0 || column > columns) continue;
          const y = row * height + (height < LINE ? 0 : 7);
          const mark = new Path2D(`M${edge(column)} ${y}l-5-7h10z`);
          pen.stroke(mark);
          pen.fill(mark);
        }
      });
      if (axis) paintAxis(pen, edge, bottom, width - gutter, colour("--quiet"));

      const under = ({ offsetX, offsetY }) =>
        [bands[Math.floor(offsetY / height)], Math.floor((offsetX - gutter) / cell)];
      canvas.onpointermove = (event) => {
        const [band, column] = under(event);
        const node = band && column >= 0 ? worstOf(band, column) : undefined;
        canvas.style.cursor = band?.length > 1 ? "zoom-in" : "";
        tip.hidden = node === undefined;
        if (tip.hidden) return;
        tip.textContent = `${nodes[node]}\n${stamp(grid.start + column * grid.width).slice(0, 19)}`
          + `\n${counted(count(node, column, 0), "job")}, ${count(node, column, 1)} failed`;
        tip.style.left = `${Math.min(event.clientX + 14, innerWidth - 200)}px`;
        tip.style.top = `${event.clientY + 14}px`;
      };
      canvas.onpointerleave = () => { tip.hidden = true; };
      canvas.onclick = (event) => {
        const [band] = under(event), row = bands.indexOf(band);
        if (!(band?.length > 1)) return;
        const reach = Math.max(0, Math.floor((MAX_ROWS / 3 / band.length - 1) / 2));
        zoomed = bands.slice(Math.max(0, row - reach), row + reach + 1).flat();
        draw();
      };
    }

    const wanted = filter.value.trim().toLowerCase();
    const matches = (node) => nodes[node].toLowerCase().includes(wanted);
    const shown = zoomed ?? grid.order.filter(matches);
    const peaked = grid.order.filter((node) => peak[node]).sort((a, b) => peak[b] - peak[a]);
    const named = [...new Set([...verdicts.keys(), ...peaked])].filter(matches).slice(0, NAMED_ROWS);
    worst.hidden = worst.previousElementSibling.hidden = nodes.length <= 3 * NAMED_ROWS || !named.length;
    if (!worst.hidden) paint(worst, named.map((node) => [node]), LINE, 0);
    const size = Math.ceil(shown.length / MAX_ROWS), bands = [];
    for (let at = 0; at < shown.length; at += size) bands.push(shown.slice(at, at + size));
    paint(all, bands, bands.length > 40 ? Math.floor(400 / bands.length) : LINE, AXIS);
    scale.textContent = `${counted(shown.length, "node")} by name, ${duration(grid.width)} a column`
      + (size > 1 ? `. Each row shows the ${failed ? "worst" : "busiest"} of ${size}: click to zoom in` : "");
    zoomOut.hidden = !zoomed;
  }

  function paintAxis(pen, edge, y, width, colour) {
    const span = columns * grid.width, room = Math.max(2, width / 100), DAY = 86400;
    const step = [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200]
      .find((seconds) => span / seconds <= room) ?? DAY * Math.ceil(span / room / DAY);
    pen.fillStyle = colour;
    for (let time = Math.ceil(grid.start / step) * step; time < grid.start + span; time += step) {
      const x = edge((time - grid.start) / grid.width);
      const label = time % DAY ? stamp(time).slice(11, step < 60 ? 19 : 16) : stamp(time).slice(0, 10);
      if (x + 4 + pen.measureText(label).width > edge(columns)) break;
      pen.fillRect(x, y, 1, AXIS - 4);
      pen.fillText(label, x + 4, y + 12);
    }
  }

  measure.onchange = draw;
  filter.oninput = zoomOut.onclick = () => { zoomed = null; draw(); };
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  addEventListener("resize", draw);
  draw();
  section.dataset.ready = "";
}

function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]]
    .find(([, length]) => seconds >= length) ?? ["s", 1];
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))} ${unit}`;
}

if (data.grid) heatMap(document.getElementById("heat"), data.grid, data.marks);
