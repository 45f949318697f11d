// The column beside the pictures: structures, reasons, tables, measures and the 3D view.

const byId = (id) => document.getElementById(id);

class Panel {
  constructor(editor) {
    this.editor = editor;
    byId("new").onsubmit = async (event) => {
      event.preventDefault();
      const name = byId("name").value.trim();
      if (!name || !(await editor.step({ do: "new", name }))) return;
      byId("name").value = "";
      byId("name").blur();
      editor.choose(editor.state.structures.at(-1).key);
      editor.use(/urethra/i.test(name) ? "disc" : "draw");
    };
  }

  // What the state says comes at once, and the details add to it.
  show(state, details) {
    const later = details?.structures ?? [], named = (rows, { name }) => rows.find((row) => row.name === name);
    const rows = [...state.structures.map((row) => ({ ...named(later, row), ...row })), ...later.filter((row) => !named(state.structures, row))];
    const { reasons = [], tables = [], facts = [] } = { ...details, ...state };
    byId("structures").replaceChildren(...rows.map((row, n) => this.structure(row, n)));
    byId("reasons").replaceChildren(element("h2", {}, "To check"), ...reasons.map((reason) => element("p", {}, reason)));
    byId("reasons").hidden = !reasons.length;
    byId("tables").replaceChildren(...tables.map((table) => this.table(table)));
    byId("facts").replaceChildren(...facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
  }

  structure({ key, name, colour, volume_ml: ml, editable, removable }, n) {
    const { editor } = this, small = (...about) => Object.assign(button(...about, "small"), { ariaLabel: about[1] });
    const box = element("input", { type: "checkbox", checked: !editor.hidden.has(name), ariaLabel: `Show ${name}`, onchange: () => editor.toggle(name) });
    const chooser = button(name, editable ? `Work on this (${n + 1})` : "This follows from the others", () => editor.choose(key, true), "name");
    chooser.disabled = !editable;
    const rename = () => {
      const wanted = prompt(`A new name for ${name}`, name)?.trim();
      if (wanted && wanted !== name) editor.step({ do: "rename", structure: key, name: wanted });
    };
    const more = removable ? [small("✎", `Rename ${name}`, rename), small("✕", `Remove ${name}`, () => editor.step({ do: "remove", structure: key }))] : [];
    const row = element("div", { className: `structure${editable && key === editor.chosen ? " chosen" : ""}` },
      box, chooser, ...more, element("output", {}, ml ? `${ml.toFixed(ml < 10 ? 2 : 1)} ml` : ""));
    row.style.setProperty("--colour", colour);
    return row;
  }

  table({ title, headings, rows }) {
    const { editor } = this, line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
    const body = rows.map(({ cells, points, step }) => {
      const erase = (event) => (event.stopPropagation(), editor.step({ do: "erase", step }));
      const row = line("td", step === undefined ? cells : [...cells, Object.assign(button("✕", "Remove", erase), { ariaLabel: `Remove ${cells[0]}` })]);
      row.onclick = () => points.forEach((point, view) => editor.viewers[view]?.goTo(point));
      row.onkeydown = (event) => event.key === "Enter" && event.target === row && row.onclick();
      return Object.assign(row, { tabIndex: 0 });
    });
    return element("section", {}, element("h2", {}, title), element("table", {}, element("thead", {}, line("th", headings)), element("tbody", {}, ...body)));
  }

  // The view keeps its first framing, so that the gland doesn't jump as it changes.
  showSolid({ items, framing }) {
    const shown = items.map((item) => ({ ...item, shown: item.shown && !this.editor.hidden.has(item.name) }));
    byId("solid").hidden = !items.length;
    if (!items.length) return;
    if (!this.scene) return (this.scene = new Scene(byId("solid"), { ...framing, items: shown, legend: false }));
    if (distance(framing.centre, this.scene.centre) + framing.radius > 1.1 * this.scene.radius) Object.assign(this.scene, framing);
    this.scene.setItems(shown);
    this.scene.moved();
  }
}
