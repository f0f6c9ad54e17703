/** @import { Session } from "#web/app/session.js" */
/** @import { Upload } from "#web/contract.js" */
/** @import { Tab } from "#web/ui/shell.js" */
import { api } from "#web/app/api.js";
import { dropZone, fileChooser, filePicker } from "#web/app/controls.js";
import { inputViews } from "#web/report/views.js";
import { download, fill, h } from "#web/ui/dom.js";
import { button } from "#web/ui/widgets.js";

/**
 * Fields for a model's symbolic sizes, which read it again when they are applied.
 * @param {Session} session
 * @param {Upload} file
 * @param {{ name: string, value?: number, assumed?: boolean }[]} dims One without a value depends on the data.
 */
function sizesForm(session, file, dims) {
  const inputs = dims.map(({ value }) => h("input", { type: "number", min: 0, required: value !== undefined, value }));
  const original = session.originals.get(file.id);
  const apply = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const own = dims.flatMap(({ name }, index) => (inputs[index].value ? `${name}=${inputs[index].value}` : []));
    const isOthers = (/** @type {string} */ binding) =>
      binding !== "" && !dims.some(({ name }) => name === binding.replace(/\s*=[^=]*$/, ""));
    const others = session.settings.dims
      .split(",")
      .map((binding) => binding.trim())
      .filter(isOthers);
    await session.change({ dims: [...others, ...own].join(", ") });
    if (!original) throw new Error(`The sizes are saved. Drop ${file.name} again to read it with them.`);
    await session.upload(original, file);
  };
  return h(
    "form",
    { class: "tools sizes", onsubmit: apply },
    dims.map(({ name, assumed }, index) => h("label", {}, name, assumed && h("small", {}, "assumed"), inputs[index])),
    h("button", { class: "button" }, "Apply"),
  );
}

/**
 * A dropped file, in the report's views.
 * @param {Session} session
 * @returns {Tab}
 */
export function fileTab(session) {
  const element = h("div", { class: "panel" });
  let dispose = () => {};

  async function draw() {
    const [{ file, uploading }, { device }] = [session, session.settings];
    if (element.hidden) return;
    const invite = () => fill(element, h("div", { class: "page" }, dropZone(session)));
    if (!file || uploading) return invite();
    const report = await api.report(file.id, device).catch((error) => {
      invite();
      throw error;
    });
    if (file !== session.file) return;
    const tune = () => {
      session.change({ source: "file" });
      location.hash = "tune";
    };
    const [input] = report.documents;
    const dims = [...(input.model?.dims ?? []), ...(input.model?.open_dims ?? []).map((name) => ({ name }))];
    // The form takes the place of advice about the command line.
    input.warnings = input.warnings.filter((warning) => !warning.includes("--dim"));
    const buttons = h(
      "div",
      { class: "tools" },
      file.problems > 0 && button("Tune these", tune, { class: "button primary" }),
      button("Save the report", async () => download(`${file.name}.html`, await api.page(file.id, device))),
    );
    const actions = [dims.length > 0 && sizesForm(session, file, dims), buttons];
    dispose();
    const [{ results }, [outcomes]] = [report, report.outcomes];
    const views = inputViews({ input, results, outcomes, redraw: draw, prefix: "file/", actions });
    dispose = views.dispose;
    const corner = h("div", { class: "corner" }, fileChooser(session), filePicker(session));
    fill(element, h("div", { class: "top inner" }, h("div", { class: "grow" }, views.nav), corner), views.panel);
  }

  const render = () => {
    session.addEventListener("files", draw);
    return element;
  };
  return { id: "file", label: "File", render, onShow: draw };
}
