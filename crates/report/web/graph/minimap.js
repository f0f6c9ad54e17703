// The whole graph in a corner, with the part that is in view. Pressing it goes there.

/** @import { Camera } from "#web/graph/camera.js" */
/** @import { Picture } from "#web/graph/paint.js" */
import { h } from "#web/ui/dom.js";
import { clamp } from "#web/ui/numbers.js";

/** Models are far taller than wide, so each axis has its own scale and a size within these bounds. */
const WIDTH = { least: 44, most: 150 };
const HEIGHT = { least: 44, most: 240 };
/** While the view holds this much of both axes, a map would add nothing. */
const NEARLY_ALL = 0.9;

export class Minimap {
  #canvas = h("canvas");
  #frame = h("i");
  element = h("div", { class: "minimap", hidden: true, "aria-hidden": "true" }, this.#canvas, this.#frame);
  #camera;

  /** @param {Camera} camera */
  constructor(camera) {
    this.#camera = camera;
    const go = (/** @type {PointerEvent} */ event) => {
      if (event.buttons !== 1) return;
      this.#canvas.setPointerCapture(event.pointerId);
      const [{ width, height }, { clientWidth, clientHeight }] = [camera.extent, this.#canvas];
      camera.look({ x: (width * event.offsetX) / clientWidth, y: (height * event.offsetY) / clientHeight });
    };
    this.#canvas.addEventListener("pointerdown", go);
    this.#canvas.addEventListener("pointermove", go);
  }

  /**
   * @param {Picture} picture
   * @param {(color: string) => string} resolve
   */
  draw({ scene, tint }, resolve) {
    const scale = Math.min(WIDTH.most / scene.width, HEIGHT.most / scene.height);
    const width = Math.round(Math.max(scale * scene.width, WIDTH.least));
    const height = Math.round(Math.max(scale * scene.height, HEIGHT.least));
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = this.#canvas.getContext("2d");
    if (!context) return;
    const [across, down] = [this.#canvas.width / scene.width, this.#canvas.height / scene.height];
    for (const box of scene.boxes) {
      context.fillStyle = resolve(box.item.open ? "var(--line-strong)" : tint(box).mark);
      context.globalAlpha = box.item.open ? 0.25 : 0.85;
      context.fillRect(box.x * across, box.y * down, Math.max(box.width * across, 1), Math.max(box.height * down, 1));
    }
  }

  /** Moves the frame to where the camera looks. */
  follow() {
    const { window, extent } = this.#camera;
    this.element.hidden = window.width >= NEARLY_ALL * extent.width && window.height >= NEARLY_ALL * extent.height;
    const inset = (/** @type {number} */ share) => `${100 * clamp(share, 0, 1)}%`;
    this.#frame.style.inset = [
      inset(window.y / extent.height),
      inset(1 - (window.x + window.width) / extent.width),
      inset(1 - (window.y + window.height) / extent.height),
      inset(window.x / extent.width),
    ].join(" ");
  }
}
