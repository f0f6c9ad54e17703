/** @import { Machine, Settings, Upload } from "#web/contract.js" */
import { api } from "#web/app/api.js";
import { bytes } from "#web/ui/format.js";
import { setTheme } from "#web/ui/shell.js";

/** What the app's views share. It sends `settings` and `files` events when those change. */
export class Session extends EventTarget {
  /** The name of the file that is being sent or read. @type {string | null} */
  uploading = null;
  /** The files that this page has sent, by id. The server keeps only what it read. @type {Map<number, File>} */
  originals = new Map();
  /** Saves go out in turn, so that an earlier one never overwrites a later. @type {Promise<unknown>} */
  #saving = Promise.resolve();

  /**
   * @param {Machine} machine
   * @param {Settings} settings
   * @param {Upload[]} files The newest last.
   */
  constructor(machine, settings, files) {
    super();
    this.machine = machine;
    this.files = files;
    this.file = files.at(-1);
    // Settings outlive the hardware that they name.
    const device = machine.devices.find(({ id }) => id === settings.device) ?? machine.devices[0];
    const vendor =
      settings.vendor === "none" || device.vendors.includes(settings.vendor ?? "") ? settings.vendor : null;
    this.settings = { ...settings, device: device.id, vendor };
    setTheme(settings.theme);
  }

  static async open() {
    return new Session(...(await Promise.all([api.machine(), api.settings(), api.uploads()])));
  }

  get device() {
    return this.machine.devices.find(({ id }) => id === this.settings.device) ?? this.machine.devices[0];
  }

  /** @param {Partial<Settings>} changes */
  async change(changes) {
    this.settings = { ...this.settings, ...changes };
    if (changes.theme) setTheme(changes.theme);
    this.dispatchEvent(new Event("settings"));
    const save = () => api.saveSettings(this.settings);
    this.#saving = this.#saving.then(save, save);
    await this.#saving;
  }

  /**
   * @param {File} file
   * @param {Upload} [earlier] An earlier reading of it, which this one replaces.
   */
  async upload(file, earlier) {
    const limit = this.machine.upload_limit_bytes;
    if (file.size > limit)
      throw new Error(`${file.name} is larger than the limit of ${bytes(limit)}. Compress it with gzip.`);
    this.uploading = file.name;
    this.dispatchEvent(new Event("files"));
    try {
      const { id } = await api.upload(file, {
        dims: this.settings.dims,
        ...(earlier && { replaces: `${earlier.id}` }),
      });
      this.originals.set(id, file);
      this.files = await api.uploads();
      this.file = this.files.find((upload) => upload.id === id);
    } finally {
      this.uploading = null;
      this.dispatchEvent(new Event("files"));
    }
  }

  /** @param {string} id */
  chooseFile(id) {
    this.file = this.files.find((upload) => `${upload.id}` === id);
    this.dispatchEvent(new Event("files"));
  }
}
