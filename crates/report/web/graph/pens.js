// The graph is painted through a pen, so that the screen and the saved SVG show the same picture.

import { FONT } from "#web/graph/labels.js";
import { h, svg } from "#web/ui/dom.js";
import { entry } from "#web/ui/numbers.js";

/** @typedef {{ x: number, y: number, width: number, height: number }} Rect */
/** @typedef {{ fill?: string, stroke?: string, thickness?: number }} Ink CSS colours, which may use variables. */
/** @typedef {{ x: number, y: number, size: number, fill: string, bold?: boolean }} Lettering */
/**
 * @typedef {object} Pen
 * @property {(rect: Rect, radius: number, ink: Ink) => void} rect
 * @property {(data: string, ink: Ink) => void} path
 * @property {(text: string, lettering: Lettering) => void} text
 */

/** Resolves the theme's colours, which neither a canvas nor a saved file can do. */
export function palette() {
  /** @type {Map<string, string>} */
  const resolved = new Map();
  const pixel = /** @type {CanvasRenderingContext2D} */ (h("canvas").getContext("2d", { willReadFrequently: true }));
  return (/** @type {string} */ color) =>
    entry(resolved, color, () => {
      const probe = document.body.appendChild(h("i", { style: { color } }));
      pixel.fillStyle = getComputedStyle(probe).color;
      probe.remove();
      // Mixed colours come back in a notation that few SVG editors read, so they are painted and read again.
      pixel.fillRect(0, 0, 1, 1);
      return `rgb(${pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join()})`;
    });
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {(color: string) => string} resolve
 * @returns {Pen}
 */
export function canvasPen(context, resolve) {
  /** Setting a canvas's state parses the text each time, so it is set only when it changes. */
  const state = { fillStyle: "", strokeStyle: "", font: "" };
  const set = (/** @type {keyof typeof state} */ name, /** @type {string} */ value) => {
    if (state[name] !== value) context[name] = value;
    state[name] = value;
  };
  const draw = (/** @type {Path2D} */ path, /** @type {Ink} */ { fill, stroke, thickness = 1 }) => {
    if (fill) {
      set("fillStyle", resolve(fill));
      context.fill(path);
    }
    if (stroke) {
      set("strokeStyle", resolve(stroke));
      context.lineWidth = thickness;
      context.stroke(path);
    }
  };
  return {
    rect({ x, y, width, height }, radius, ink) {
      if (radius === 0 && ink.fill && !ink.stroke) {
        set("fillStyle", resolve(ink.fill));
        return context.fillRect(x, y, width, height);
      }
      const path = new Path2D();
      path.roundRect(x, y, width, height, radius);
      draw(path, ink);
    },
    path: (data, ink) => draw(new Path2D(data), ink),
    text(text, { x, y, size, fill, bold }) {
      set("font", `${bold ? 600 : 400} ${size}px ${FONT}`);
      set("fillStyle", resolve(fill));
      context.fillText(text, x, y);
    },
  };
}

/**
 * @param {SVGElement} parent
 * @param {(color: string) => string} resolve
 * @returns {Pen}
 */
export function svgPen(parent, resolve) {
  const inked = (/** @type {Ink} */ { fill, stroke, thickness }) => ({
    fill: fill ? resolve(fill) : "none",
    stroke: stroke && resolve(stroke),
    "stroke-width": thickness,
  });
  return {
    rect: ({ x, y, width, height }, rx, ink) => parent.append(svg("rect", { x, y, width, height, rx, ...inked(ink) })),
    path: (d, ink) => parent.append(svg("path", { d, ...inked(ink) })),
    text(text, { x, y, size, fill, bold }) {
      parent.append(svg("text", { x, y, fill: resolve(fill), "font-size": size, "font-weight": bold && 600 }, text));
    },
  };
}
