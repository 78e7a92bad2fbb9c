// The CLI imports this first. The package also installs on older Nodes, for the construct, and the CLI would otherwise
// fail there later, on whichever function Node lacks.

/** Only 24 is supported, but whoever runs it on 22 is not stopped. */
const OLDEST = 22;

if (Number.parseInt(process.versions.node, 10) < OLDEST) {
  throw new Error(
    `etcd-warden needs Node 24 or later, and this is Node ${process.versions.node}. ` +
      'Upgrade Node, or run "npm install --save-dev node@24" and start the command with npx or an npm script.',
  );
}
