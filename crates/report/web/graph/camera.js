/** @import { Rect } from "#web/graph/pens.js" */
import { clamp } from "#web/ui/numbers.js";

/** @typedef {{ x: number, y: number }} Point */

const MAX_SCALE = 3;
const MARGIN = 24;
/** A press that moves less than this many pixels is a click. */
const CLICK_SLACK = 5;

/** Which part of a scene an element shows, steered by mouse, wheel and touch. */
export class Camera {
  /** The point of the scene at the element's centre. */
  x = 0;
  y = 0;
  scale = 1;
  extent = { width: 1, height: 1 };
  #element;
  #onMove;

  /**
   * @param {HTMLElement} element
   * @param {{ onMove: () => void, onClick: (at: Point) => void, onHover: (at: Point | null) => void }} listeners
   */
  constructor(element, { onMove, onClick, onHover }) {
    this.#element = element;
    this.#onMove = onMove;
    /** @type {Map<number, Point>} */
    const pointers = new Map();
    let travelled = 0;
    element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      if (pointers.size === 0) travelled = 0;
      pointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
      element.setPointerCapture(event.pointerId);
    });
    element.addEventListener("pointermove", (event) => {
      const [was, now] = [pointers.get(event.pointerId), { x: event.offsetX, y: event.offsetY }];
      if (!was) return onHover(this.toScene(now));
      pointers.set(event.pointerId, now);
      travelled += distance(was, now);
      const other = [...pointers.values()].find((point) => point !== now);
      if (other) this.zoom(distance(other, now) / Math.max(distance(other, was), 1), other);
      else this.pan(was.x - now.x, was.y - now.y);
    });
    element.addEventListener("pointerup", (event) => {
      const at = pointers.get(event.pointerId);
      pointers.delete(event.pointerId);
      if (at && pointers.size === 0 && travelled < CLICK_SLACK) onClick(this.toScene(at));
    });
    element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    element.addEventListener("pointerleave", () => onHover(null));
    const turn = (/** @type {WheelEvent} */ event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 16;
      const [right, down] = [unit * event.deltaX, unit * event.deltaY];
      // Browsers report a pinch on a touchpad as the wheel with Ctrl.
      if (!event.ctrlKey && !event.metaKey) this.pan(right, down);
      else this.zoom(Math.exp(-clamp(down, -30, 30) / 100), { x: event.offsetX, y: event.offsetY });
    };
    element.addEventListener("wheel", turn, { passive: false });
  }

  /** @returns {Rect} */
  get window() {
    const [width, height] = [this.#element.clientWidth / this.scale, this.#element.clientHeight / this.scale];
    return { x: this.x - width / 2, y: this.y - height / 2, width, height };
  }

  /** The scale at which all of the scene shows. */
  get fittingScale() {
    const { clientWidth, clientHeight } = this.#element;
    const room = (/** @type {number} */ pixels) => Math.max(pixels - 2 * MARGIN, 1);
    return Math.min(room(clientWidth) / this.extent.width, room(clientHeight) / this.extent.height, 1.1);
  }

  /** @param {Point} pixel */
  toScene({ x, y }) {
    const { window } = this;
    return { x: window.x + x / this.scale, y: window.y + y / this.scale };
  }

  /** @param {Point} centre */
  look({ x, y }, scale = this.scale) {
    this.x = clamp(x, 0, this.extent.width);
    this.y = clamp(y, 0, this.extent.height);
    this.scale = scale;
    this.#onMove();
  }

  /**
   * @param {number} right In pixels.
   * @param {number} down
   */
  pan(right, down) {
    this.look({ x: this.x + right / this.scale, y: this.y + down / this.scale });
  }

  /**
   * @param {number} factor
   * @param {Point} [pixel] What stays in place.
   */
  zoom(factor, pixel) {
    const scale = clamp(this.scale * factor, Math.min(this.fittingScale / 2, this.scale), MAX_SCALE);
    const [fixed, kept] = [pixel ? this.toScene(pixel) : this, this.scale / scale];
    this.look({ x: fixed.x + (this.x - fixed.x) * kept, y: fixed.y + (this.y - fixed.y) * kept }, scale);
  }

  fit() {
    this.look({ x: this.extent.width / 2, y: this.extent.height / 2 }, this.fittingScale);
  }
}

/**
 * @param {Point} a
 * @param {Point} b
 */
const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
