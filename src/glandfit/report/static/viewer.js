// Three linked planes of a scan with layers over them, as the reports and the editor show them.

class Pane {
  constructor(viewer, plane) {
    Object.assign(this, { viewer, plane, backdrop: viewer.backdrops[0] });
    // The image has a canvas of its own, since scaling it costs more than all the outlines.
    [this.under, this.canvas] = [element("canvas"), element("canvas")];
    this.number = element("span", { className: "number" });
    this.position = element("span", { className: "place" });
    const sides = [...plane.sides].map((side) => element("i", {}, side));
    this.picture = element("div", { className: "picture", tabIndex: 0, role: "group", ariaLabel: `${plane.name} slices. Arrow keys scroll them; plus and minus zoom.` },
      this.under, this.canvas, element("div", { className: "sides" }, ...sides, element("b", {}, plane.name), this.number, this.position));
    const [first, last] = viewer.range[plane.through];
    this.slider = slider("Slice", first + 1, last + 1, this.index + 1, (number) => this.show(number - 1));
    this.enlarger = button("⤢", `Enlarge the ${plane.name} picture`, () => viewer.enlarge(this), "enlarge");
    this.controls = element("div", { className: "controls" }, this.slider,
      button("−", "Zoom out", () => this.zoom(1 / 1.3)), button("+", "Zoom in", () => this.zoom(1.3)), this.enlarger);
    for (const each of this.controls.querySelectorAll("button")) each.ariaLabel = each.title;
    this.figure = element("figure", { className: `pane ${plane.name}` }, this.picture, this.controls);
    this.fit();
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.picture);
  }

  get index() {
    return this.viewer.at[this.plane.through];
  }

  get level() {
    return this.index * this.viewer.frame.spacing[this.plane.through];
  }

  // Screen pixels to the millimetre.
  get scale() {
    return Math.min(this.picture.clientWidth, this.picture.clientHeight) / this.side;
  }

  fit() {
    this.centre = this.plane.flat(this.viewer.middle);
    this.side = this.viewer.side;
  }

  flatAt({ clientX, clientY }) {
    const { x, y, width, height } = this.picture.getBoundingClientRect();
    return [this.centre[0] + (clientX - x - width / 2) / this.scale, this.centre[1] + (clientY - y - height / 2) / this.scale];
  }

  pointOf(flat) {
    return this.viewer.frame.pointAt(this.plane.place(flat, this.level));
  }

  // Where a point of the patient is in the browser's window.
  onScreen(point) {
    const { x, y, width, height } = this.picture.getBoundingClientRect();
    const [across, down] = this.plane.flat(this.viewer.frame.placeOf(point));
    return [x + width / 2 + (across - this.centre[0]) * this.scale, y + height / 2 + (down - this.centre[1]) * this.scale];
  }

  show(index) {
    this.viewer.move(this.viewer.at.map((each, axis) => (axis === this.plane.through ? index : each)));
  }

  zoom(factor, about = this.centre) {
    const side = clamp(this.side / factor, 10, Math.max(600, this.viewer.side));
    this.centre = this.centre.map((mm, axis) => about[axis] + ((mm - about[axis]) * side) / this.side);
    this.side = side;
    this.viewer.redraw(this);
  }

  pan(dx, dy) {
    this.centre = [this.centre[0] - dx / this.scale, this.centre[1] - dy / this.scale];
    this.viewer.redraw(this);
  }

  listen() {
    const { picture, viewer } = this;
    let rolled = 0;
    picture.addEventListener("wheel", (event) => {
      const step = -Math.sign(event.deltaY), [first, last] = viewer.range[this.plane.through];
      // At either end of the stack the wheel goes back to scrolling the page.
      if (!event.ctrlKey && (this.index + step < first || this.index + step > last)) return;
      event.preventDefault();
      if (event.ctrlKey) return this.zoom(wheelZoom(event), this.flatAt(event));
      // A touchpad sends many small turns where a wheel sends one.
      rolled += event.deltaMode ? Infinity : Math.abs(event.deltaY);
      if (rolled < 30) return;
      rolled = 0;
      this.show(this.index + step * Math.max(1, Math.round(1 / viewer.frame.spacing[this.plane.through])));
    }, { passive: false });
    picture.addEventListener("keydown", (event) => this.key(event));
    picture.addEventListener("contextmenu", (event) => event.preventDefault());
    picture.addEventListener("dblclick", () => viewer.tool || viewer.enlarge(this));
    gestures(picture, (event) => this.begin(event), (factor, clientX, clientY, dx, dy) => {
      this.pan(dx, dy);
      this.zoom(factor, this.flatAt({ clientX, clientY }));
    });
  }

  // Whether the key was one of its own.
  key(event) {
    const steps = { ArrowUp: 1, ArrowRight: 1, PageUp: 1, ArrowDown: -1, ArrowLeft: -1, PageDown: -1, Home: -1e6, End: 1e6 };
    const zooms = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 };
    if (event.ctrlKey || event.metaKey || event.altKey) return false;
    if (event.key in steps) this.show(this.index + steps[event.key]);
    else if (event.key in zooms) this.zoom(zooms[event.key]);
    else if (event.key === "0") this.viewer.reset();
    else return false;
    event.preventDefault();
    return true;
  }

  // The left button belongs to the viewer's tool if it has one, unless Shift is held.
  begin(event) {
    const { viewer } = this;
    if (event.button === 2) {
      return { move: (_, dx, dy) => this.backdrop && viewer.adjust(this.backdrop, this.backdrop.brightness - dy / 150, this.backdrop.contrast + dx / 150) };
    }
    if (event.button === 0 && viewer.tool && !event.shiftKey) return viewer.tool.begin(this, event);
    return {
      move: (_, dx, dy) => this.pan(dx, dy),
      end: (last, moved) => moved || viewer.goTo(this.pointOf(this.flatAt(last))),
    };
  }

  draw() {
    const { viewer, plane, index, picture: { clientWidth: width, clientHeight: height } } = this;
    const point = this.pointOf(plane.flat(viewer.place));
    this.number.textContent = `${index + 1}/${viewer.frame.shape[plane.through]}`;
    this.position.textContent = `${"zyx"[plane.through]} = ${(Math.round(10 * point[2 - plane.through]) / 10).toFixed(1)} mm`;
    this.figure.classList.toggle("flagged", plane.through === 0 && viewer.flagged.includes(index));
    this.slider.value = index + 1;
    if (!width || !height) return;
    const shown = [this.backdrop?.greys, index, ...this.centre, this.side, width, height, devicePixelRatio];
    if (shown.some((each, n) => each !== this.shown?.[n])) viewer.paintImage(cleared(this.under, width, height, devicePixelRatio), this, width, height);
    this.shown = shown;
    const context = cleared(this.canvas, width, height, devicePixelRatio), sheet = viewer.paintLayers(context, this, width, height);
    // Where the other planes cut this one, as ticks at the edges that leave the gland clear.
    const [x, y] = sheet.pixel(plane.flat(viewer.place)), inset = 22, length = Math.min(width, height) * 0.07;
    Object.assign(context, { strokeStyle: "#fffc", lineWidth: 1 });
    context.stroke(new Path2D(`M${x} ${inset}v${length}M${x} ${height - inset}v${-length}M${inset} ${y}h${length}M${width - inset} ${y}h${-length}`));
    viewer.overlay?.(sheet, this);
  }
}

class Viewer {
  constructor(holder, content, backdrops) {
    const frame = new Grid(content.frame), { range, side, flagged } = content;
    Object.assign(this, { holder, frame, backdrops, range, side, flagged, layers: [], tool: null, stale: new Set() });
    this.middle = frame.placeOf(content.middle);
    this.at = this.within(frame.toIndex(content.centre));
    this.panes = PLANES.map((plane) => new Pane(this, plane));
    this.grid = element("div", { className: "panes" }, ...this.panes.map((pane) => pane.figure));
    const labelled = (label, set) => element("label", {}, label, slider(label, -30, 30, 0, (tenths) => set(this.main.backdrop, tenths / 10)));
    this.sliders = [
      labelled("Brightness", (backdrop, value) => this.adjust(backdrop, value, backdrop.contrast)),
      labelled("Contrast", (backdrop, value) => this.adjust(backdrop, backdrop.brightness, value)),
    ];
    this.controls = element("div", { className: "controls" }, ...(backdrops.length ? this.sliders : []),
      button("Reset view", "Back to the first zoom and greys (0)", () => this.reset()));
    if (flagged.length) this.controls.prepend(button(`Next to check (${flagged.length})`, "The slices where the contour is least sure", () => this.nextFlagged(), "warn"));
    holder.append(this.grid, this.controls);
    holder.viewer = this;
    this.enlarge(this.panes[0]);
  }

  get place() {
    return this.at.map((index, axis) => index * this.frame.spacing[axis]);
  }

  setLayers(layers) {
    this.layers = layers.map((each) => layerOf(each, this.frame));
    this.redraw();
  }

  within(indices) {
    return indices.map((index, axis) => clamp(Math.round(index), ...this.range[axis]));
  }

  move(indices) {
    const at = this.within(indices);
    if (at.every((index, axis) => index === this.at[axis])) return;
    this.at = at;
    this.redraw();
    this.holder.dispatchEvent(new Event("moved"));
  }

  // A pane that is zoomed in on somewhere else comes along.
  goTo(point) {
    this.move(this.frame.toIndex(point));
    for (const pane of this.panes) {
      const flat = pane.plane.flat(this.frame.placeOf(point)), { clientWidth, clientHeight } = pane.picture;
      const beyond = [clientWidth, clientHeight].some((size, axis) => Math.abs(flat[axis] - pane.centre[axis]) * pane.scale > size / 2);
      if (beyond) pane.centre = flat;
    }
    this.redraw();
  }

  nextFlagged() {
    if (this.flagged.length) this.panes[0].show(this.flagged.find((index) => index > this.at[0]) ?? this.flagged[0]);
  }

  enlarge(pane) {
    this.main = pane;
    for (const each of this.panes) each.figure.classList.toggle("main", each === pane);
    this.showWindow();
  }

  adjust(backdrop, brightness, contrast) {
    backdrop.adjust(brightness, contrast);
    this.showWindow();
    this.redraw();
  }

  showWindow() {
    const { brightness = 0, contrast = 0 } = this.main.backdrop ?? {};
    [brightness, contrast].forEach((value, n) => (this.sliders[n].lastChild.value = 10 * value));
  }

  reset() {
    this.panes.forEach((pane) => pane.fit());
    this.backdrops.forEach((backdrop) => this.adjust(backdrop, 0, 0));
    this.redraw();
  }

  redraw(only) {
    if (!this.stale.size) {
      requestAnimationFrame(() => {
        const panes = [...this.stale];
        this.stale.clear();
        panes.forEach((pane) => pane.draw());
      });
    }
    for (const pane of only ? [only] : this.panes) this.stale.add(pane);
  }

  paintImage(context, { plane, level, centre, side, backdrop }, width, height) {
    const scale = Math.min(width, height) / side;
    context.fillRect(0, 0, width, height);
    context.save();
    context.transform(scale, 0, 0, scale, width / 2 - centre[0] * scale, height / 2 - centre[1] * scale);
    context.imageSmoothingQuality = "high";
    backdrop?.draw(context, this.frame, plane, level);
    context.restore();
  }

  // Returns the sheet that `layers.js` describes, for drawing more on it.
  paintLayers(context, { plane, level, centre, side, small }, width, height) {
    const scale = Math.min(width, height) / side, labels = [];
    const pixel = ([x, y]) => [width / 2 + (x - centre[0]) * scale, height / 2 + (y - centre[1]) * scale];
    const label = (text, at, colour, pinned = false) => labels.push({ text, at, colour, pinned });
    const sheet = { context, plane, level, scale, pixel, label, small, half: this.frame.spacing[plane.through] / 2 };
    Object.assign(context, { font: "600 11px system-ui, sans-serif", lineJoin: "round" });
    for (const layer of this.bare ? [] : this.layers.filter((each) => each.shown).reverse()) {
      context.save();
      Object.assign(context, { strokeStyle: layer.colour, fillStyle: layer.colour, lineWidth: 1.5 });
      layer.draw(sheet);
      context.restore();
    }
    writeApart(context, labels.reverse().sort((a, b) => b.pinned - a.pinned), width);
    context.textAlign = "right";
    haloed(context, "10 mm", width - 9, height - 14, "#fff");
    context.fillStyle = "#fff";
    context.fillRect(width - 9 - 10 * scale, height - 10, 10 * scale, 2);
    context.textAlign = "left";
    return sheet;
  }
}

// The context of a blank canvas of `width` by `height` CSS pixels, which it draws in.
function cleared(canvas, width, height, density) {
  Object.assign(canvas, { width: Math.round(width * density), height: Math.round(height * density) });
  const context = canvas.getContext("2d");
  context.scale(density, density);
  return context;
}

// Labels beside their marks, each moved down until it is clear of the earlier ones. One that
// is pinned is left out instead, since a hole's name must never stand beside another hole.
function writeApart(context, labels, width) {
  const taken = [];
  for (const { text, at, colour, pinned } of labels) {
    if (at[0] < 0 || at[0] > width) continue;
    const length = context.measureText(text).width, x = Math.min(at[0] + 4, width - length - 2);
    let y = at[1] - 3;
    while (taken.some(([left, right, top]) => x < right && x + length > left && Math.abs(y - top) < 11.5)) y += 6;
    if (pinned && (y !== at[1] - 3 || x !== at[0] + 4)) continue;
    taken.push([x, x + length, y]);
    haloed(context, text, x, y, colour);
  }
}
