// What the left button does. Each tool turns a gesture in a pane into a step for the server.

const GRAB_PIXELS = 9, STRAY_MM = 10;

class Tool {
  constructor(editor) {
    this.editor = editor;
  }

  cancel() {}
}

// A click puts the boundary through a point, and a drag takes it along.
class Pull extends Tool {
  begin(pane, event) {
    const { editor } = this, held = editor.handleAt(pane, event);
    const step = (at) => ({ do: "point", axis: pane.plane.through, point: pane.pointOf(pane.flatAt(at)), instead: held?.step });
    const mark = (at) => editor.mark(at && pane.pointOf(pane.flatAt(at)));
    mark(event);
    return {
      move: (at) => (mark(at), editor.step(step(at), "try")),
      end: (at, moved) => {
        if (moved || held || !this.isStray(pane, at)) return editor.step(step(at)).then(() => mark(null));
        mark(null);
        pane.viewer.goTo(step(at).point);
        notify("That is far from the outline, so only the other planes moved. To take the boundary there, drag it.", true);
      },
      cancel: () => (mark(null), editor.link.send("look")),
    };
  }

  // A click in the middle of the gland is meant to go there, and not to cut a gash into it.
  isStray(pane, event) {
    const outline = this.editor.opening.commands.length ? this.editor.loopsIn(pane).flat() : [], at = pane.flatAt(event);
    return outline.length > 0 && outline.every((each) => distance(each, at) > STRAY_MM);
  }
}

// A line, dragged freehand or clicked corner by corner.
class Draw extends Tool {
  begin(pane, event) {
    if (this.pane !== pane || this.index !== pane.index) this.cancel();
    const continued = Boolean(this.line), at = pane.flatAt(event);
    const near = (other) => distance(at, other) * pane.scale < GRAB_PIXELS;
    if (continued && this.line.length > 2 && near(this.line[0])) return { end: () => this.finish(event, true) };
    if (continued && near(this.line.at(-1)) && event.timeStamp - this.time < 500) return { end: () => this.finish(event) };
    Object.assign(this, { pane, index: pane.index, time: event.timeStamp, line: [...(this.line ?? []), at] });
    pane.viewer.redraw(pane);
    return {
      move: (to) => (this.line?.push(pane.flatAt(to)), pane.viewer.redraw(pane)),
      end: (last, moved) => moved && !continued && this.finish(last),
      cancel: () => this.cancel(),
    };
  }

  hover(pane, event) {
    this.pointer = pane === this.pane && pane.flatAt(event);
    if (this.line) pane.viewer.redraw(pane);
  }

  cancel() {
    this.pane?.viewer.redraw(this.pane);
    this.pane = this.line = this.pointer = null;
  }

  back() {
    this.line.pop();
    this.pane.viewer.redraw(this.pane);
    if (!this.line.length) this.cancel();
  }

  finish(keys, closed = false) {
    const { pane, line, index } = this;
    this.cancel();
    if (line?.length > 1 && index === pane.index) this.editor.outline(pane, line, keys, closed);
  }

  draw(sheet, pane) {
    if (pane !== this.pane || pane.index !== this.index) return;
    sheet.context.stroke(traced(sheet, [Object.assign([...this.line, this.pointer || this.line.at(-1)], { open: true })]));
    sheet.context.stroke(circle(sheet.pixel(this.line[0]), 4));
  }
}

// A click stamps a circle of the last size, as suits a urethra. A drag sets the size.
class Disc extends Tool {
  radius = 3;

  begin(pane, event) {
    const centre = pane.flatAt(event), ring = () => Array.from({ length: 48 }, (_, n) =>
      [centre[0] + this.radius * Math.cos((n * Math.PI) / 24), centre[1] + this.radius * Math.sin((n * Math.PI) / 24)]);
    this.hover(pane, event);
    this.held = true;
    return {
      move: (to) => ((this.radius = Math.max(0.5, distance(centre, pane.flatAt(to)))), pane.viewer.redraw(pane)),
      end: (keys) => (this.cancel(), this.editor.outline(pane, ring(), keys, true)),
      cancel: () => this.cancel(),
    };
  }

  hover(pane, event) {
    if (this.held) return;
    this.cancel();
    Object.assign(this, { pane, centre: pane.flatAt(event) });
    pane.viewer.redraw(pane);
  }

  cancel() {
    this.pane?.viewer.redraw(this.pane);
    this.pane = this.held = null;
  }

  draw(sheet, pane) {
    if (pane !== this.pane) return;
    const [x, y] = sheet.pixel(this.centre), radius = this.radius * sheet.scale;
    sheet.context.stroke(circle([x, y], radius));
    haloed(sheet.context, `⌀ ${(2 * this.radius).toFixed(1)} mm`, x + radius + 5, y + 4, "#fff");
  }
}

// One click on the ultrasound and one on the MR, in either order, make a pair.
class Landmark extends Tool {
  begin(pane) {
    return { end: (event) => this.place(pane.viewer, pane.pointOf(pane.flatAt(event))) };
  }

  async place(viewer, point) {
    const { editor } = this, view = editor.viewers.indexOf(viewer), first = this.first;
    if (first && first.view !== view) {
      const [us, mr] = view ? [first.point, point] : [point, first.point];
      this.cancel();
      return editor.step({ do: "landmark", us, mr });
    }
    this.first = { view, point };
    viewer.goTo(point);
    editor.showHint(`Now click the same place on the ${view ? "ultrasound" : "MR"}. Esc cancels.`);
    // The other scan goes to where the fit puts that place, so that only a small search is left.
    const { point: there } = await requestJson(`${editor.link.address}/across`, { view, point });
    if (there && this.first?.point === point) editor.viewers[1 - view].goTo(there);
  }

  cancel() {
    this.first = null;
    this.editor.viewers.forEach((viewer) => viewer.redraw());
    this.editor.showHint();
  }

  draw(sheet, pane) {
    if (this.first?.view === this.editor.viewers.indexOf(pane.viewer)) new Marks({ points: [this.first.point] }, pane.viewer.frame).draw(sheet);
  }
}

function isClosed(line) {
  const length = line.slice(1).reduce((sum, at, n) => sum + distance(at, line[n]), 0);
  return distance(line[0], line.at(-1)) < 0.22 * length;
}

// The loops with one stretch replaced by a line: the stretch between its ends that lies nearer to it.
function spliced(loops, line) {
  const nearest = (loop, at) => loop.reduce((best, each, n) => (distance(each, at) < distance(loop[best], at) ? n : best), 0);
  const gap = (loop, at) => distance(loop[nearest(loop, at)], at);
  const ends = (loop) => gap(loop, line[0]) + gap(loop, line.at(-1));
  const loop = loops.reduce((a, b) => (ends(b) < ends(a) ? b : a)), count = loop.length;
  const from = nearest(loop, line.at(-1)), to = nearest(loop, line[0]);
  const arc = (way) => Array.from({ length: ((way * (to - from) + count) % count) + 1 }, (_, n) => loop[(from + way * n + count) % count]);
  const remoteness = (points) => points.reduce((sum, at) => sum + gap(line, at), 0);
  const kept = from === to ? [...loop.slice(from), ...loop.slice(0, from)] : [arc(1), arc(-1)].reduce((a, b) => (remoteness(a) > remoteness(b) ? a : b));
  return [...loops.filter((each) => each !== loop), [...line, ...kept]];
}
