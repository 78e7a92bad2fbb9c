import { readdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Plugin } from 'rolldown';

const COMPUTED_REQUIRE = /require\('\.\/(\w+)\/' \+ action\)/g;
const NO_STORE = '\0no-level';

/** Lets dynalite be bundled. It computes the names of its modules, and its store on disk, which we never use, is native. */
export function dynaliteInMemory(): Plugin {
  return {
    name: 'dynalite-in-memory',
    resolveId: { filter: { id: /^level$/ }, handler: () => NO_STORE },
    load: { filter: { id: new RegExp(`^${NO_STORE}$`) }, handler: () => 'module.exports = {};' },
    transform: {
      filter: { id: /node_modules[\\/]dynalite[\\/]index\.js$/ },
      handler: (code, id) =>
        code.replace(COMPUTED_REQUIRE, (_, folder: string) => {
          const files = readdirSync(join(dirname(id), folder));
          const loaders = files.map((file) => `${basename(file, '.js')}: () => require('./${folder}/${file}')`);
          return `({ ${loaders.join(', ')} })[action]()`;
        }),
    },
  };
}
