// Starts a report's viewers and 3D views, and lays its slices out for paper.

const MOST_PRINTED = 25, SHEET_PIXELS = 190;

class ReportViewer extends Viewer {
  constructor(holder) {
    const content = JSON.parse(holder.querySelector("script").textContent), mosaic = holder.querySelector(".mosaic");
    super(holder, content, mosaic ? [Backdrop.ofMosaic(content.image, mosaic)] : []);
    this.printed = content.printed;
    this.setLayers(content.layers);
    this.sheets = element("div", { className: "sheets" });
    this.paper = element("div", { className: "sheets paper" });
    this.grid.after(this.sheets, this.paper, element("div", { className: "legend" }, ...checkBoxes(this.layers, () => this.changed())));
    this.controls.append(button("All slices", "Every axial slice side by side", () => this.spread(!holder.matches(".spread"))));
    holder.addEventListener("moved", () => this.spread(false));
    addEventListener("beforeprint", () => this.print());
    matchMedia("print").addEventListener("change", ({ matches }) => matches && this.print());
  }

  changed() {
    this.redraw();
    this.spread(this.holder.matches(".spread"));
  }

  get axials() {
    const [first, last] = this.range[0];
    return Array.from({ length: last - first + 1 }, (_, n) => first + n);
  }

  spread(on) {
    this.holder.classList.toggle("spread", on);
    this.sheets.replaceChildren(...(on ? this.axials : []).map((index) => {
      const sheet = this.sheet(PLANES[0], index);
      sheet.onclick = () => (this.panes[0].show(index), this.enlarge(this.panes[0]), this.spread(false));
      return sheet;
    }));
  }

  // The outlined slices and one beyond each end, evenly thinned if many; then the other planes.
  print() {
    const outlines = this.layers.filter((layer) => layer.shown && layer.loops), all = this.axials;
    const drawn = all.filter((index) => outlines.some((layer) => layer.loops(PLANES[0], index * this.frame.spacing[0]).length));
    const rows = drawn.length ? all.filter((index) => index >= drawn[0] - 1 && index <= drawn.at(-1) + 1) : all;
    const even = Array.from({ length: MOST_PRINTED }, (_, n) => rows[Math.round((n * (rows.length - 1)) / (MOST_PRINTED - 1))]);
    const through = ({ name, point }) => PLANES.slice(0, 2).map((plane) =>
      this.sheet(plane, this.within(this.frame.toIndex(point))[plane.through], name, true));
    this.paper.replaceChildren(
      ...all.filter((index) => even.includes(index) || this.flagged.includes(index)).map((index) => this.sheet(PLANES[0], index)),
      ...PLANES.slice(1).map((plane) => this.sheet(plane, this.at[plane.through], plane.name)),
      ...this.printed.flatMap(through));
  }

  sheet(plane, index, title = "", large = false) {
    const canvas = element("canvas"), level = index * this.frame.spacing[plane.through];
    const view = { plane, level, centre: plane.flat(this.middle), side: this.side, backdrop: this.backdrops[0], small: !large };
    const size = SHEET_PIXELS * (large ? 2 : 1), context = cleared(canvas, size, size, 2);
    this.paintImage(context, view, size, size);
    this.paintLayers(context, view, size, size);
    const flagged = plane.through === 0 && this.flagged.includes(index);
    const sides = element("div", { className: "sides" }, ...[...plane.sides].map((side) => element("i", {}, side)),
      element("span", { className: "place" }, title), element("span", { className: "number" }, `${index + 1}`));
    return element("div", { className: `picture ${plane.name}${flagged ? " flagged" : ""}${large ? " large" : ""}` }, canvas, sides);
  }
}

addEventListener("load", () => {
  const viewers = [...document.querySelectorAll(".viewer")].map((holder) => new ReportViewer(holder));
  document.querySelectorAll(".scene").forEach((figure) => new Scene(figure, JSON.parse(figure.querySelector("script").textContent)));
  for (const each of viewers.length ? document.querySelectorAll("[data-goto]") : []) {
    Object.assign(each, { tabIndex: 0, title: "Show it on the slices" });
    each.onclick = () => {
      viewers[0].goTo(each.dataset.goto.trim().split(/[ ,]+/).map(Number));
      viewers[0].spread(false);
      viewers[0].grid.scrollIntoView({ block: "nearest" });
    };
    each.onkeydown = (event) => event.key === "Enter" && each.onclick();
  }
});
