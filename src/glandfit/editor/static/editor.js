// The editor's page: it opens a case, and joins the viewers, the tools, the keys and the server.

const TOOLS = {
  pull: { label: "Pull", key: "p", kind: Pull, hint: "Click where the boundary should be, or drag it there. The surface follows in 3D. Delete removes the point under the pointer." },
  draw: { label: "Draw", key: "d", kind: Draw, hint: "Draw round the structure to redraw this slice, or along part of its edge to replace that part. Drag, or click corners and press Enter. Ctrl adds a piece; Alt cuts one out." },
  disc: { label: "Circle", key: "c", kind: Disc, hint: "Click to put a circle on this slice, or drag out its size. Do a few slices: those between are filled in." },
  landmark: { label: "Landmark", key: "l", kind: Landmark, hint: "Click a place that both scans show, such as the urethra, a cyst or a calcification: first on one, then on the other." },
  move: { label: "Move", key: "v", kind: null, hint: "Click to move the other planes there, and drag to pan. With any tool, Shift does the same. The wheel scrolls, and zooms with Ctrl; the right button sets the greys." },
};

const COMMANDS = {
  base: { label: "Base ends here", key: "b", title: "This axial slice is the most superior one with the structure in it. Or point at that level in another picture, and press B" },
  apex: { label: "Apex ends here", key: "a", title: "This axial slice is the most inferior one with the structure in it. Or point at that level in another picture, and press A" },
  keep: { label: "Keep slice", key: "k", title: "This slice is right: edits nearby leave it as it is" },
  clear: { label: "Clear slice", key: "x", title: "The structure is not in this slice" },
};

const KEYS = [
  ["The letter on a button", "Presses it"],
  ["Wheel, ↑ ↓", "Scroll through the slices"],
  ["Ctrl+wheel, pinch, + −", "Zoom; 0 resets the view"],
  ["Shift+drag, middle drag", "Pan"],
  ["Shift+click", "Move the other planes there"],
  ["Right drag", "Window and level"],
  ["E", "Enlarge the picture under the pointer, or the next one"],
  ["I", "The next image under the contour"],
  ["H, held", "Hide the outlines"],
  ["F", "The next slice to check"],
  ["1 to 9; N", "Work on that structure; name a new one"],
  ["Enter; Esc", "Finish the line; drop it"],
  ["Delete", "Remove the point under the pointer, or the line's last corner"],
  ["Ctrl+Z; Ctrl+Y", "Undo; redo"],
  ["Ctrl+S", "Save"],
  ["[ and ]; Ctrl+Enter", "In a batch: the previous and next case; accept and go on"],
];

let noticeTimer;
function notify(text, good = false) {
  clearTimeout(noticeTimer);
  Object.assign(byId("notice"), { textContent: text, hidden: !text, className: good ? "good" : "", onclick: () => notify("") });
  if (good) noticeTimer = setTimeout(() => notify(""), 4000);
}

class Editor {
  constructor(address, opening, backdrops, batch) {
    Object.assign(this, { opening, batch, hidden: new Set(opening.hidden), keys: new Map(), chosen: opening.state.structures[0]?.key });
    this.panel = new Panel(this);
    this.viewers = opening.views.map((view, n) => this.viewer(view, backdrops[n], n));
    this.link = new Link(address, opening.state.revision, {
      onstate: (state, action) => this.show(state, action),
      ondetails: (details) => this.showDetails(details),
      onerror: (error) => this.link.stopped || notify(error.message),
    });
    this.tools = Object.fromEntries(opening.tools.map((name) => [name, TOOLS[name].kind && new TOOLS[name].kind(this)]));
    this.heading();
    this.toolbar();
    this.listen();
    this.link.take(opening.state, "open");
    this.use(opening.tools.includes("draw") && this.structure?.empty && opening.adds ? "draw" : opening.tools[0]);
    notify(opening.notice);
  }

  get structure() {
    return this.state.structures.find(({ key }) => key === this.chosen);
  }

  // The pane that keys act on: the one under the pointer, or else the large one.
  get pane() {
    return this.hovered ?? this.viewers[0].main;
  }

  viewer(view, backdrop, n) {
    const holder = element("div", { className: "viewer", hidden: n > 0 });
    byId("views").append(holder);
    const viewer = new Viewer(holder, view, backdrop ? [backdrop] : []);
    viewer.overlay = (sheet, pane) => this.overlay(sheet, pane, n);
    for (const pane of viewer.panes) {
      if (this.opening.views.length > 1) pane.picture.querySelector("b").dataset.view = view.name;
      pane.picture.onpointermove = (event) => {
        [this.hovered, this.pointer] = [pane, event];
        viewer.tool?.hover?.(pane, event);
        pane.picture.classList.toggle("on-handle", this.tool === "pull" && Boolean(this.handleAt(pane, event)));
      };
      pane.picture.onpointerleave = () => {
        this.hovered = null;
        if (this.tool === "disc" && !viewer.tool?.held) viewer.tool?.cancel();
      };
    }
    if (view.choices?.length > 1) this.imageChooser(viewer, view);
    return viewer;
  }

  // Each choice names an image for each of the three planes. They are fetched when first wanted.
  imageChooser(viewer, view) {
    const loaded = { [view.image]: viewer.backdrops[0] };
    const select = element("select", { ariaLabel: "Image", title: "The image under the contour (I)" }, ...view.choices.map(({ name }) => element("option", {}, name)));
    select.onchange = async () => {
      const choice = view.choices[select.selectedIndex];
      select.blur();
      try {
        for (const image of choice.images) if (!loaded[image]) viewer.backdrops.push((loaded[image] = await backdropAt(this.link.address, image)));
      } catch (error) {
        select.selectedIndex = 0;
        notify(error.message);
      }
      view.choices[select.selectedIndex].images.forEach((image, n) => {
        const pane = viewer.panes[n];
        pane.backdrop = loaded[image] ?? pane.backdrop;
        pane.picture.querySelector("b").textContent = image === view.image ? pane.plane.name : pane.backdrop.name;
      });
      viewer.showWindow();
      viewer.redraw();
    };
    viewer.controls.prepend(select);
    this.keys.set("i", () => ((select.selectedIndex = (select.selectedIndex + 1) % select.length), select.onchange()));
  }

  heading() {
    const { name, subject, adds } = this.opening;
    document.title = `${name} · glandfit edit`;
    byId("case").textContent = name;
    byId("subject").textContent = Object.entries(subject).filter(([, text]) => text && text !== name).map((pair) => pair.join(" ")).join(" · ");
    byId("new").hidden = !adds;
    byId("report").href = `${this.link.address}/report`;
  }

  toolbar() {
    const add = (holder, name, { label, key, title = "" }, act) => {
      const made = Object.assign(button(label, title, act), { id: name });
      made.append(element("kbd", { ariaHidden: true }, key.toUpperCase()));
      byId(holder).append(made);
      this.keys.set(key, act);
    };
    for (const name of this.opening.tools) add("tools", name, TOOLS[name], () => this.use(name));
    for (const name of this.opening.commands) add("commands", name, COMMANDS[name], () => this.command(name));
    if (this.viewers.length > 1) add("commands", "pair", { label: "Show MR", key: "m" }, () => this.pair(this.viewers[1].holder.hidden));
    for (const action of ["undo", "redo"]) byId(action).onclick = () => this.link.send(action);
    byId("save").onclick = () => this.save("save");
    byId("accept").onclick = async () => (await this.save("accept")) && this.batch.onward();
    byId("keys").querySelector("dl").append(...KEYS.flatMap(([keys, what]) => [element("dt", {}, keys), element("dd", {}, what)]));
    byId("help").onclick = () => byId("keys").showModal();
  }

  listen() {
    const click = (id) => () => byId(id).hidden || byId(id).click();
    const bare = (on) => this.viewers.forEach((viewer) => viewer.bare !== on && ((viewer.bare = on), viewer.redraw()));
    const enlarge = ({ viewer }) => viewer.enlarge(this.pane === viewer.main ? viewer.panes[(viewer.panes.indexOf(viewer.main) + 1) % 3] : this.pane);
    const keys = {
      delete: () => this.erase(), backspace: () => this.erase(),
      "ctrl+z": () => (this.tools.draw.line ? this.erase() : this.link.send("undo")), "ctrl+y": () => this.link.send("redo"), "ctrl+shift+z": () => this.link.send("redo"),
      "ctrl+s": click("save"), "?": click("help"), h: () => bare(true), e: () => enlarge(this.pane),
      f: () => this.viewers[0].nextFlagged(), n: () => byId("name").focus(), escape: () => (this.tools[this.tool]?.cancel(), notify("")),
      "ctrl+enter": click("accept"), ...Object.fromEntries(this.keys),
    };
    addEventListener("keydown", (event) => {
      if (this.link.stopped) return;
      const typing = event.target.matches("input:not([type=checkbox], [type=range]), select");
      if (typing && event.key === "Escape") return event.target.blur();
      if (event.defaultPrevented || typing || byId("keys").open) return;
      if (event.key === "Enter" && this.tools.draw?.line) return event.preventDefault(), this.tools.draw.finish(event);
      const held = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : event.altKey ? "alt+" : "";
      const row = !held && /^[1-9]$/.test(event.key) && this.state.structures[event.key - 1];
      const act = row?.editable ? () => this.choose(row.key, true) : keys[held + event.key.toLowerCase()];
      if (act) event.preventDefault(), act();
      else if (!event.target.matches("[type=range]")) this.pane.key(event);
    });
    addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && bare(false));
    addEventListener("blur", () => bare(false));
  }

  // The last corner of an unfinished line, or else the point under the pointer.
  erase() {
    if (this.tools.draw.line) return this.tools.draw.back();
    const held = this.hovered && this.handleAt(this.hovered, this.pointer);
    if (held) this.step({ do: "erase", step: held.step });
  }

  use(name) {
    this.tools[this.tool]?.cancel();
    this.tool = document.body.dataset.tool = name;
    this.viewers.forEach((viewer, n) => (viewer.tool = n === 0 || name === "landmark" ? this.tools[name] : null));
    for (const each of byId("tools").children) each.ariaPressed = each.id === name;
    if (name === "landmark") this.pair(true);
    this.showHint();
  }

  pair(on) {
    this.viewers[1].holder.hidden = !on;
    byId("views").classList.toggle("paired", on);
    byId("pair").ariaPressed = on;
    this.refresh();
  }

  showHint(text) {
    const own = ["pull", "draw", "disc"].includes(this.tool) && (this.state.hint || this.structure?.hint);
    const blind = this.tool === "landmark" && this.opening.views[1].image === null ? " To see the MR image here, give --mr-image." : "";
    byId("hint").textContent = text ?? (own || (TOOLS[this.tool]?.hint ?? "") + blind);
  }

  choose(key, visit = false) {
    this.chosen = key;
    this.hidden.delete(this.structure.name);
    const { middle } = this.structure, viewer = this.viewers[0];
    if (visit && middle && !this.loopsIn(viewer.main).length) viewer.goTo(middle);
    this.refresh();
  }

  toggle(name) {
    if (!this.hidden.delete(name)) this.hidden.add(name);
    this.refresh();
    if (this.details) this.panel.showSolid(this.details);
  }

  step(step, action = "step") {
    if (!step.structure && this.structure) this.hidden.delete(this.structure.name);
    return this.link.send(action, { structure: this.chosen, ...step });
  }

  command(name) {
    const viewer = this.viewers[0], pane = this.pane.viewer === viewer ? this.pane : viewer.main;
    if (name === "base" || name === "apex") {
      // The ends are best seen from the side, so there the key means the pointer's level.
      if (pane === this.hovered && pane.plane.through) viewer.panes[0].show(viewer.frame.toIndex(pane.pointOf(pane.flatAt(this.pointer)))[0]);
      return this.step({ do: "end", side: name, index: viewer.at[0] });
    }
    return this.step({ do: "slice", axis: pane.plane.through, index: pane.index, loops: [], mode: name === "keep" ? "add" : "replace" });
  }

  // A line that was drawn in a pane, with the keys that were held.
  outline(pane, line, { ctrlKey, metaKey, altKey }, closed) {
    const { plane, level, index, viewer } = pane, axis = plane.through;
    if (!this.opening.commands.length) {
      const path = closed || isClosed(line) ? [...line, line[0]] : line;
      return this.step({ do: "line", axis, points: path.map((at) => pane.pointOf(at)) });
    }
    const mode = altKey ? "cut" : ctrlKey || metaKey ? "add" : "replace";
    const present = this.loopsIn(pane);
    const loops = mode === "replace" && present.length && !closed && !isClosed(line) ? spliced(present, line) : [line];
    const inPlane = (at) => plane.place(at, level).map((mm, each) => Number((mm / viewer.frame.spacing[each]).toFixed(2))).filter((_, each) => each !== axis);
    return this.step({ do: "slice", axis, index, mode, loops: loops.map((loop) => loop.map(inPlane)) });
  }

  // The chosen structure's outline in a pane.
  loopsIn({ viewer, plane, level }) {
    return viewer.layers.find(({ name, loops }) => loops && name === this.structure.name)?.loops(plane, level) ?? [];
  }

  handleAt(pane, event) {
    const { frame } = pane.viewer, axis = pane.plane.through, reach = Math.max(frame.spacing[axis] / 2, 0.75);
    const apart = ({ point }) => distance(pane.onScreen(point), [event.clientX, event.clientY]);
    const inSlice = (this.structure?.handles ?? []).filter(({ point }) => Math.abs(frame.placeOf(point)[axis] - pane.level) <= reach);
    return pane.viewer === this.viewers[0] ? inSlice.filter((each) => apart(each) < GRAB_PIXELS - 3).sort((a, b) => apart(a) - apart(b))[0] : undefined;
  }

  // The point under the pointer, shown before the server has answered.
  mark(point) {
    this.marked = point;
    this.viewers[0].redraw();
  }

  overlay(sheet, pane, view) {
    const { context, plane } = sheet, { frame, bare } = pane.viewer, { handles = [], drawn = [] } = (view === 0 && !bare && this.structure) || {};
    Object.assign(context, { strokeStyle: "#fff", fillStyle: "#fff", lineWidth: 1.5 });
    const points = [...handles.map(({ point }) => point), ...(view === 0 && this.marked ? [this.marked] : [])];
    new Marks({ points, dots: true, size: 3.5, colour: "#fff" }, frame).draw(sheet);
    context.fillStyle = this.structure?.colour;
    for (const [axis, index] of drawn) {
      const [x, y] = sheet.pixel(plane.flat(frame.spacing.map((mm) => index * mm)));
      if (axis === plane.down) context.fill(new Path2D(`M0 ${y - 4}l8 4l-8 4z`));
      else if (axis === plane.across) context.fill(new Path2D(`M${x - 4} 0l4 8l4 -8z`));
      else if (index === pane.index) haloed(context, "drawn: kept as it is", 8, 36, this.structure.colour);
    }
    pane.viewer.tool?.draw?.(sheet, pane);
  }

  show(state, action) {
    this.state = state;
    if (!this.structure) this.chosen = state.structures[0]?.key;
    if (action === "elsewhere") notify("This case was changed in another tab or window. You now see those changes.");
    if (["step", "undo", "redo"].includes(action)) notify("");
    if (action === "undo" || action === "redo") this.reveal(state.changed);
    this.refresh();
    if (action === "try") return;
    byId("undo").disabled = !state.can_undo;
    byId("redo").disabled = !state.can_redo;
    byId("save").disabled = !state.unsaved;
    byId("report").hidden = !state.verdict || state.unsaved;
    const said = state.unsaved ? "Not saved yet" : state.accepted ? "Accepted" : state.edited ? "Saved, as edited" : "Unchanged";
    Object.assign(byId("saved"), { textContent: said, className: state.unsaved ? "unsaved" : "" });
    Object.assign(byId("verdict"), { textContent: state.verdict, className: `badge ${state.verdict}`, hidden: !state.verdict || state.unsaved });
    requestAnimationFrame(() => (document.body.dataset.revision = state.revision));
  }

  // An undo on a slice that isn't showing would look as if it had done nothing.
  reveal({ axis, index, structure } = {}) {
    if (this.state.structures.some(({ key }) => key === structure)) this.chosen = structure;
    if (index !== undefined) this.viewers[0].panes.find(({ plane }) => plane.through === axis).show(index);
  }

  showDetails(details) {
    this.details = details;
    this.refresh();
    this.panel.showSolid(details);
    requestAnimationFrame(() => (document.body.dataset.detailed = details.revision));
  }

  refresh() {
    const { state, details } = this;
    this.viewers.forEach((viewer, n) => {
      const fresh = state.layers[n] ?? [];
      const layers = [...fresh, ...(details?.layers?.[n] ?? []).filter(({ name }) => !fresh.some((each) => each.name === name))];
      const chosen = ({ name }) => name === this.structure?.name;
      if (viewer.holder.hidden) return;
      viewer.setLayers(layers.map((each) => ({ ...each, shown: !this.hidden.has(each.name), weight: chosen(each) ? 1.25 : 0.9 })).sort((a, b) => chosen(b) - chosen(a)));
    });
    this.panel.show(state, details);
    if (!this.tools.landmark?.first) this.showHint();
  }

  async save(action) {
    byId("saved").textContent = "Saving…";
    const done = await this.link.send(action);
    if (done && action === "save") notify(`Saved in ${this.opening.folder}`, true);
    return done;
  }
}

// A batch's cases, the most doubtful first. Each is a page of its own, so Back works.
class Batch {
  constructor(cases, number) {
    this.number = number;
    byId("batch").hidden = byId("accept").hidden = false;
    byId("save").classList.remove("primary");
    this.list(cases);
    byId("cases").onchange = ({ target }) => this.open(target.selectedIndex);
    Object.assign(byId("previous"), { disabled: number === 0, onclick: () => this.open(number - 1) });
    Object.assign(byId("next"), { disabled: number === cases.length - 1, onclick: () => this.open(number + 1) });
    addEventListener("keydown", ({ key, target }) => target === byId("name") || byId({ "[": "previous", "]": "next" }[key])?.click());
  }

  list(cases) {
    byId("cases").replaceChildren(...cases.map(({ name, verdict, accepted, unsaved }, n) =>
      element("option", { selected: n === this.number }, `${n + 1}/${cases.length} · ${name} · ${accepted ? "✓ accepted" : unsaved ? "not saved" : verdict}`)));
  }

  open(number) {
    location.search = `case=${number}`;
  }

  async onward() {
    const { cases } = await requestJson("cases"), waiting = cases.map((_, n) => n).filter((n) => !cases[n].accepted);
    this.list(cases);
    if (waiting.length) this.open(waiting.find((n) => n > this.number) ?? waiting[0]);
    else notify("Every case is accepted. To train on them, give the batch's accepted.csv to glandfit train.", true);
  }
}

async function backdropAt(address, image) {
  const response = await request(`${address}/images/${image}`);
  return new Backdrop(JSON.parse(response.headers.get("Glandfit-Image")), new Uint16Array(await response.arrayBuffer()));
}

async function quit() {
  const { state, link = {} } = window.editor ?? {};
  if (state?.unsaved && !confirm("Your latest steps are kept for next time, but are not in the output files. Quit without saving?")) return;
  link.stopped = true;
  await request("quit", {}).catch(() => {});
  byId("notice").hidden = true;
  document.body.replaceChildren(element("p", { id: "hint" }, "The editor has stopped. You can close this tab."), byId("notice"));
}

async function start() {
  byId("quit").onclick = quit;
  const { cases, is_batch: isBatch } = await requestJson("cases"), asked = new URLSearchParams(location.search).get("case");
  const number = clamp(asked === null ? cases.findIndex(({ accepted }) => !accepted) : Number(asked) || 0, 0, cases.length - 1);
  history.replaceState(null, "", isBatch ? `?case=${number}` : location.pathname);
  const batch = isBatch && new Batch(cases, number), address = `cases/${number}`;
  byId("case").textContent = cases[number].name;
  const opening = await requestJson(address);
  const backdrops = await Promise.all(opening.views.map(({ image }) => image !== null && backdropAt(address, image)));
  window.editor = new Editor(address, opening, backdrops, batch);
}

// A page that Back brings out of the browser's memory would show an old state.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
start().catch((error) => notify(error.message));
