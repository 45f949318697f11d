"use strict";
// What the slices, the 3D view and the editor all use: elements, packed numbers and gestures.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  // After Back, a browser would otherwise restore a control but not the picture that it governs.
  if (tag === "input" || tag === "select") made.setAttribute("autocomplete", "off");
  made.append(...children);
  return made;
}

function button(text, title, onclick, className = "") {
  return element("button", { type: "button", title, onclick, className }, text);
}

function slider(label, min, max, value, oninput) {
  const input = element("input", { type: "range", min, max, value, ariaLabel: label });
  input.addEventListener("input", () => oninput(input.valueAsNumber));
  return input;
}

// One check box for each name among the items, which sets `shown` on all of that name.
function checkBoxes(items, changed) {
  return [...new Set(items.map((item) => item.name))].map((name) => {
    const named = items.filter((item) => item.name === name);
    const box = element("input", { type: "checkbox", checked: named[0].shown });
    box.onchange = () => {
      named.forEach((item) => (item.shown = box.checked));
      changed();
    };
    return element("label", { style: `--colour:${named[0].colour}` }, box, name);
  });
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const distance = (a, b) => Math.hypot(...a.map((each, axis) => each - b[axis]));

function unpacked(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Uint16Array(bytes.buffer);
}

// x, y and z of each point in turn, from what `packing.packed_points` made.
function unpackedPoints({ low, step, levels }) {
  return Float32Array.from(unpacked(levels), (level, at) => low[at % 3] + step * level);
}

// Text that reads on any backdrop.
function haloed(context, text, x, y, colour, halo = "#000") {
  context.save();
  Object.assign(context, { strokeStyle: halo, lineWidth: 3, lineJoin: "round", fillStyle: colour });
  context.setLineDash([]);
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
  context.restore();
}

// Follows a mouse, pen or fingers. `begin(event)` returns a drag, with any of move(event, dx, dy),
// end(event, moved) and cancel(). A second finger cancels it and calls pinch(factor, x, y, dx, dy).
function gestures(target, begin, pinch) {
  const down = new Map();
  let drag, start, moved;
  target.addEventListener("pointerdown", (event) => {
    target.setPointerCapture(event.pointerId);
    down.set(event.pointerId, event);
    drag?.cancel?.();
    [drag, start, moved] = [down.size === 1 ? begin(event) : null, event, false];
  });
  target.addEventListener("pointermove", (event) => {
    const last = down.get(event.pointerId);
    if (!last) return;
    moved ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 3;
    if (!moved) return;
    down.set(event.pointerId, event);
    const dx = event.clientX - last.clientX, dy = event.clientY - last.clientY;
    const other = [...down.values()].find((each) => each !== event);
    if (!other) return drag?.move?.(event, dx, dy);
    const apart = (each) => Math.hypot(each.clientX - other.clientX, each.clientY - other.clientY) || 1;
    const x = (event.clientX + other.clientX) / 2, y = (event.clientY + other.clientY) / 2;
    pinch(apart(event) / apart(last), x, y, dx / 2, dy / 2);
  });
  for (const kind of ["pointerup", "pointercancel"]) {
    target.addEventListener(kind, (event) => {
      if (!down.delete(event.pointerId)) return;
      const ended = drag;
      drag = null;
      if (kind === "pointerup") ended?.end?.(event, moved);
      else ended?.cancel?.();
    });
  }
}

// By how much a turn of the wheel, or a pinch on a touchpad, zooms.
function wheelZoom(event) {
  return Math.exp(-0.008 * clamp(event.deltaY * (event.deltaMode ? 20 : 1), -20, 20));
}
