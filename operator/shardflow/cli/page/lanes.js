// Draws the timeline. A canvas, because a run may have tens of thousands of tries.

function drawLanes(section) {
  const data = JSON.parse(document.getElementById("lanes").textContent);
  const canvas = section.querySelector("canvas");
  const pen = canvas.getContext("2d");
  const [AXIS, QUEUE, GAP, FONT] = [22, 30, 8, "11px system-ui, sans-serif"];
  const tries = data.tries.map(
    ([task, kind, worker, slot, queued, start, end, outcome, reason, rows, bytes, count, uses]) => ({
      name: data.names[task] || "the run's own work", colour: data.colours[task], reason: data.names[reason],
      kind, worker, slot, queued, start, end, outcome, rows, bytes, count, uses,
    }),
  );
  const started = tries.filter((each) => each.worker >= 0);
  const slots = data.workers.reduce((sum, [, own]) => sum + own, 0);
  const lane = Math.min(28, Math.max(Math.min(3, 6000 / slots), 520 / slots));
  const gap = Math.min(GAP, lane / 3);
  let height = AXIS + QUEUE + GAP;
  const tops = data.workers.map(([, own]) => (height += own * lane + gap) - own * lane - gap);
  const whole = [0, data.seconds || 1];
  let [view, byCluster, dragged, left, width, colours] = [whole, false, null, 0, 0, {}];

  const x = (moment) => left + ((moment - view[0]) / (view[1] - view[0])) * (width - left);
  const momentAt = (at) => view[0] + ((Math.min(Math.max(at, left), width) - left) / (width - left)) * (view[1] - view[0]);
  const y = (each) => tops[each.worker] + each.slot * lane;
  const colour = (name) => (colours[name] ??= getComputedStyle(canvas).getPropertyValue(`--${name}`));
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

  function duration(seconds, step = seconds / 100) {
    const digits = (unit) => Math.min(5, Math.max(0, Math.ceil(-Math.log10(step / unit) - 1e-9)));
    if (!seconds) return "0";
    if (seconds < 1 && step < 0.1) return `${(seconds * 1000).toFixed(Math.min(1, digits(0.001)))}ms`;
    if (seconds < 60 || step < 1) return `${seconds.toFixed(digits(1))}s`;
    const rounded = Math.round(seconds);
    const [hours, minutes, rest] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60, rounded % 60];
    return [hours && `${hours}h`, minutes && `${minutes}m`, rest && `${rest}s`].filter(Boolean).join("");
  }

  function size(bytes) {
    const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
    return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  }

  // Cuts the middle, because long names tend to share their start.
  function fitted(text, room) {
    for (let length = Math.min(text.length, Math.floor(room / 4)); length >= Math.min(text.length, 8); length--) {
      const cut = length === text.length ? text : `${text.slice(0, length >> 2)}…${text.slice((length >> 2) - length)}`;
      if (pen.measureText(cut).width <= room) return cut;
    }
    return "";
  }

  function drawAxis() {
    const wanted = ((view[1] - view[0]) * 90) / (width - left);
    const unit = wanted > 1800 ? 3600 : wanted > 30 ? 60 : 1;
    const power = unit * 10 ** Math.floor(Math.log10(Math.max(wanted / unit, unit > 1 ? 1 : 0)));
    const step = [1, 2, 5, 10].map((times) => times * power).find((each) => each >= wanted);
    for (let n = Math.ceil(view[0] / step); n * step <= view[1]; n++) {
      pen.fillStyle = colour("line");
      pen.fillRect(Math.round(x(n * step)), 4, 1, height);
      pen.fillStyle = colour("faint");
      const label = duration(n * step, step);
      if (x(n * step) + pen.measureText(label).width + 4 < width) pen.fillText(label, x(n * step) + 4, 10);
    }
  }

  function drawWorkers() {
    let free = 0;
    data.workers.forEach(([name, own], n) => {
      pen.fillStyle = colour("track");
      pen.fillRect(left, tops[n], width - left, own * lane);
      const middle = tops[n] + (own * lane) / 2;
      pen.fillStyle = colour("text");
      if (middle < free) return;
      pen.fillText(fitted(name, left - 10), 0, middle);
      free = middle + 13;
    });
  }

  function drawQueue() {
    const changes = new Float64Array(Math.ceil(width) + 2);
    for (const each of tries) {
      const [from, to] = [each.queued, each.start].map((at) => Math.round(Math.min(Math.max(x(at), left), width)));
      changes[from] += each.count;
      changes[to] -= each.count;
    }
    let depth = 0;
    const depths = changes.map((change) => (depth += change));
    const most = Math.max(...depths);
    pen.fillStyle = colour("waiting");
    pen.globalAlpha = 0.6;
    depths.forEach((own, at) => own && pen.fillRect(at, AXIS + QUEUE, 1, (-QUEUE * own) / most));
    pen.globalAlpha = 1;
    pen.fillStyle = colour("faint");
    pen.fillText(`queue (up to ${most.toLocaleString("en")})`, 0, AXIS + QUEUE / 2, left - 10);
  }

  function drawTry(each) {
    const [from, span] = [x(each.start), x(each.end) - x(each.start)];
    if (from > width || from + span < left) return;
    const [top, high] = lane > 5 ? [y(each) + 1, lane - 2] : [y(each), lane];
    const isBad = each.outcome === "failed" || each.outcome === "lost";
    const drawn = span > 4 ? span - 1 : Math.max(span, isBad || each.name === picked ? 2 : 0.7);
    const parts = span > 4 ? each.uses : each.uses.toSorted((a, b) => b[1] - a[1]).slice(0, 1);
    const total = parts.reduce((sum, [, seconds]) => sum + seconds, 0);
    pen.globalAlpha = picked === null || picked === each.name ? 1 : 0.15;
    let at = from;
    for (const [use, seconds] of parts) {
      pen.fillStyle = colour(byCluster && !isBad ? each.colour : data.uses[use][0]);
      pen.fillRect(at, top, (drawn * seconds) / total, high);
      at += (drawn * seconds) / total;
    }
    const room = Math.min(from + span, width) - Math.max(from, left) - 10;
    if (lane >= 15 && room > 24) {
      pen.fillStyle = colour("on-bar");
      const label = isBad ? fitted(`✕ ${each.reason}`, room) || "✕" : fitted(each.name, room);
      pen.fillText(label, Math.max(from, left) + 5, top + high / 2 + 0.5);
    }
  }

  function drawArrow([first, second, sequel]) {
    const [a, b] = [tries[first], tries[second]];
    const [fromX, fromY, toX, toY] = [x(a.end), y(a) + lane / 2, x(b.start), y(b) + lane / 2];
    const bend = Math.max(14, (toX - fromX) / 2);
    pen.strokeStyle = pen.fillStyle = colour("text");
    pen.lineWidth = 1.25;
    pen.setLineDash(sequel === "retried" ? [3, 3] : []);
    pen.stroke(new Path2D(`M${fromX} ${fromY}C${fromX + bend} ${fromY} ${toX - bend} ${toY} ${toX} ${toY}`));
    pen.fill(new Path2D(`M${toX + 1} ${toY}l-7 -4v8z`));
  }

  function draw() {
    [width, colours] = [canvas.clientWidth, {}];
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: FONT, textBaseline: "middle" });
    left = Math.round(Math.min(width / 5, Math.max(125, ...data.workers.map(([name]) => pen.measureText(name).width + 12))));
    drawWorkers();
    drawAxis();
    drawQueue();
    pen.clip(new Path2D(`M${left} 0H${width}V${height}H${left}z`));
    started.filter((each) => each.outcome === "done").forEach(drawTry);
    started.filter((each) => each.outcome !== "done").forEach(drawTry);
    pen.globalAlpha = data.arrows.length > 100 ? 0.3 : 1;
    data.arrows.forEach(drawArrow);
    if (dragged) {
      Object.assign(pen, { globalAlpha: 0.2, fillStyle: colour("text") });
      pen.fillRect(dragged[0], 0, dragged[1] - dragged[0], height);
    }
    document.getElementById("whole-run").hidden = view === whole;
    Object.assign(document.getElementById("picked"), { hidden: picked === null, textContent: `${picked} ✕` });
  }

  function tryAt(event) {
    const away = (each) => Math.max(x(each.start) - event.offsetX, event.offsetX - x(each.end), 0);
    const near = started.filter((each) => event.offsetY >= y(each) && event.offsetY < y(each) + lane && away(each) < 3);
    return event.offsetX < left ? undefined : near.sort((a, b) => away(a) - away(b))[0];
  }

  function describe(each) {
    const kind = { shuffle: "shuffle", container: "Job", other: each.colour !== "c0" && "preparing inputs" }[each.kind];
    const merged = each.count > 1 && `${counted(each.count, "job")} merged`;
    const lines = [
      [each.name],
      [each.outcome, each.reason, kind, merged, `on ${data.workers[each.worker][0]}`],
      [`took ${duration(each.end - each.start)}`, `from ${duration(each.start)}`, `queued ${duration(each.start - each.queued)}`],
      each.rows ? [`read ${counted(each.rows, "row")}`, size(each.bytes)] : [],
      ...(each.uses.length > 1 ? each.uses.map(([use, seconds]) => [`${data.uses[use][1]} ${duration(seconds)}`]) : []),
    ];
    return lines.map((line) => line.filter(Boolean).join(", ")).filter(Boolean).join("\n");
  }

  function show(range) {
    [view, dragged] = [range, null];
    draw();
  }

  canvas.addEventListener("pointerdown", (event) => {
    dragged = [event.offsetX, event.offsetX];
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const under = !dragged && tryAt(event);
    showTip(event, under && describe(under));
    if (!dragged) return;
    dragged[1] = event.offsetX;
    draw();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!dragged) return;
    const [from, to] = dragged.toSorted((a, b) => a - b);
    const isZoom = to - from > 5 && momentAt(to) - momentAt(from) > 1e-4;
    if (!isZoom) pick(tryAt(event)?.name ?? null);
    show(isZoom ? [momentAt(from), momentAt(to)] : view);
  });
  canvas.addEventListener("pointercancel", () => show(view));
  document.getElementById("whole-run").addEventListener("click", () => show(whole));
  document.getElementById("picked").addEventListener("click", () => pick(null));
  const choices = section.querySelectorAll("[data-colour]");
  for (const button of choices) {
    button.addEventListener("click", () => {
      byCluster = section.classList.toggle("by-cluster", button.dataset.colour === "cluster");
      for (const each of choices) each.ariaPressed = each === button;
      draw();
    });
  }
  document.addEventListener("picked", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  addEventListener("resize", draw);
  draw();
}

if (document.getElementById("timeline")) drawLanes(document.getElementById("timeline"));
