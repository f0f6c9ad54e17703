/** @import { Session } from "#web/app/session.js" */
/** @import { Tab } from "#web/ui/shell.js" */
import { api } from "#web/app/api.js";
import { dropZone, fileChooser, filePicker } from "#web/app/controls.js";
import { inputViews } from "#web/report/views.js";
import { download, fill, h } from "#web/ui/dom.js";
import { button } from "#web/ui/widgets.js";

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
    if (!file || uploading) return fill(element, h("div", { class: "page" }, dropZone(session)));
    const report = await api.report(file.id, device);
    if (file !== session.file) return;
    const tune = () => {
      session.change({ source: "file" });
      location.hash = "tune";
    };
    const actions = h(
      "div",
      { class: "tools" },
      file.problems > 0 && button("Tune these", tune, { class: "button primary" }),
      button("Save the report", async () => download(`${file.name}.html`, await api.page(file.id, device))),
    );
    dispose();
    const views = inputViews({ input: report.documents[0], results: report.results, prefix: "file/", actions });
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
