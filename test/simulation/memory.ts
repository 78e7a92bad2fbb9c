import { backupStateSchema } from '../../lib/cluster/backup.ts';
import { parseRecord } from '../../lib/cluster/record.ts';
import { reportSchema } from '../../lib/cluster/report.ts';
import { requestSchema } from '../../lib/cluster/reseed.ts';

/** The agent's `Files` port over a map from path to text. */
export function memoryFiles(root, contents) {
  const under = (path) => [...contents().keys()].filter((name) => name.startsWith(`${path}/`));
  return {
    locate: (path) => `${root}/${path}`,
    read: async (path) => contents().get(path),
    write: async (path, text) => void contents().set(path, text),
    list: async (path) => [...new Set(under(path).map((name) => name.slice(path.length + 1).split('/')[0]))],
    remove: async (path) => contents().delete(path),
    async removeFolder(path) {
      for (const name of under(path)) contents().delete(name);
    },
    async rename(from, to) {
      for (const name of under(from)) {
        contents().set(to + name.slice(from.length), contents().get(name));
        contents().delete(name);
      }
    },
  };
}

/** The table, behind the controller's port and the agents'. Items are kept as JSON, as if they crossed a wire. */
export class MemoryTable {
  items = new Map();
  onReportChange = () => undefined;
  onBell = () => undefined;
  onRecordWrite = (_before, _after) => undefined;
  #cluster;
  #parsed = { text: undefined, record: undefined };

  constructor(cluster) {
    this.#cluster = cluster;
  }

  /** Shared between readers, so not to be changed. */
  get record() {
    const text = this.items.get('record');
    if (text !== this.#parsed.text)
      this.#parsed = { text, record: text && parseRecord(JSON.parse(text), this.#cluster) };
    return this.#parsed.record;
  }

  report(id) {
    return this.#read(id, reportSchema);
  }

  #read(key, schema) {
    return this.items.has(key) ? schema.parse(JSON.parse(this.items.get(key))) : undefined;
  }

  store = {
    readRecord: async () => structuredClone(this.record),
    writeRecord: async (record, over) => {
      const before = this.record;
      if (before?.stamp !== over) return 'conflict';
      this.items.set('record', JSON.stringify(record));
      this.onRecordWrite(before, this.record);
      return 'written';
    },
    readReports: async (ids) =>
      Object.fromEntries(ids.filter((id) => this.items.has(id)).map((id) => [id, this.report(id)])),
    readInbox: async () => ({
      request: this.#read('request', requestSchema),
      backups: this.#read('backup', backupStateSchema),
    }),
    writeRequest: async (request, over) => {
      if (this.#read('request', requestSchema)?.id !== over) return 'conflict';
      this.items.set('request', JSON.stringify(request));
      this.onReportChange();
      return 'written';
    },
    writeBackupState: async (state, over) => {
      if (this.#read('backup', backupStateSchema)?.stamp !== over) return 'conflict';
      this.items.set('backup', JSON.stringify(state));
      return 'written';
    },
    addDecisions: async () => undefined,
    wakeBackup: async () => this.onBell(),
    readWakeMark: async () => this.items.get('wake'),
    writeWakeMark: async (mark) => void this.items.set('wake', mark),
  };

  mailbox(id) {
    return {
      readInstructions: async () => ({
        assignment: this.record?.assignments[id],
        certificates: this.record?.certificates[id],
        job: this.record?.jobs[id],
        lineup: this.record?.lineup,
      }),
      readReport: async () => this.report(id),
      writeReport: async (report, cause) => {
        this.items.set(id, JSON.stringify(report));
        if (cause === 'change') this.onReportChange();
      },
    };
  }
}
