import { type Command, InvalidArgumentError } from 'commander';
import { HISTORY_LIMITS } from '../admin/limits.ts';
import { discard, evacuate, pause, replace, resume, showPlan, skipBackup } from './control.ts';
import { type DowngradeOptions, downgrade } from './downgrade.ts';
import { type HistoryOptions, showHistory } from './history.ts';
import { adminOf, type Named, onCluster } from './on-cluster.ts';

type Options<T = object> = Named<T & { json?: boolean }>;

const { usual, most } = HISTORY_LIMITS;

const HELP = {
  plan: `
It has the controller look now. Unless it is paused, the controller then acts on the plan, as it would within a minute.

Examples:
  etcd-warden plan --cluster k8s
  etcd-warden pause && etcd-warden plan`,
  history: `
Examples:
  etcd-warden history --since "2h ago" --until "1h ago"
  etcd-warden history --calls --limit 1000 --json`,
  replace: `
A new seat joins first, on a new instance and volume. The old volume is kept.

Examples:
  etcd-warden replace seat-3f9a1 && etcd-warden status --watch
  etcd-warden replace seat-3f9a1 --cancel
  etcd-warden replace --zone eu-west-1a`,
  pause: `
Backups and the renewal of certificates go on, and terminations are held. Nothing is repaired.

Example:
  etcd-warden pause --reason "looking into a slow disk"`,
  resume: `
Example:
  etcd-warden resume --cluster k8s --profile production`,
  'skip-backup': `
A healthy member is removed or restarted only after a backup. If that keeps
failing, status gives this command, with the name of the operation.

Example:
  etcd-warden skip-backup removal-3fa9c1`,
  discard: `
An evicted member's data, and that of a generation that a reseed replaced, stays on its
volume for a day. Without --confirm this lists it, and changes nothing. It needs no quorum.

Examples:
  etcd-warden discard
  etcd-warden discard seat-3f9a1 --confirm k8s`,
  downgrade: `
First deploy the earlier release as etcdVersion, which by itself changes no member. Without --confirm this checks
that the downgrade can begin, and changes nothing. To call it off, deploy the later release again.

Example:
  etcd-warden downgrade 3.5.33 --confirm k8s`,
};

/** The commands that show the controller's decisions, or control it. */
export function addControlCommands(program: Command): void {
  const command = (name: keyof typeof HELP, description: string): Command =>
    onCluster(program, name, description).option('--json', 'print JSON').addHelpText('after', HELP[name]);

  command('plan', 'show what the controller would do now, and why').action(async (options: Options) =>
    showPlan(await adminOf(options), options),
  );
  command('history', "show the controller's past decisions, and the admin calls that were recorded")
    .option('--calls', 'only the admin calls')
    .option('--limit <n>', `how many of the newest (default: ${usual}, or ${most} with --since)`, parseLimit)
    .option('--since <time>', 'from this time: ISO 8601 with a zone, or "10m ago"')
    .option('--until <time>', 'up to this time')
    .action(async (options: Named<HistoryOptions>) => showHistory(await adminOf(options), options));
  command('replace', "replace a seat's member, volume and instance, or those of every seat in a zone")
    .argument('[seat]', 'its name, as status shows it')
    .option('--zone <zone>', 'move every seat out of this zone, and keep new ones out')
    .option('--cancel', 'take the request back, for any member that has not been removed yet')
    .action(
      async (
        seat: string | undefined,
        { zone, ...options }: Options<{ zone?: string; cancel?: boolean }>,
        self: Command,
      ) => {
        if (seat !== undefined && zone !== undefined) self.error('error: give a seat or --zone, not both');
        if (zone !== undefined) return evacuate(await adminOf(options), zone, options);
        if (seat === undefined) self.error("error: missing required argument 'seat', or --zone");
        return replace(await adminOf(options), seat, options);
      },
    );
  command('pause', 'stop the controller from changing anything')
    .option('--reason <text>', 'what status says about it')
    .action(async (options: Options<{ reason?: string }>) => pause(await adminOf(options), options));
  command('resume', 'end a pause, and try a halted rollout again').action(async (options: Options) =>
    resume(await adminOf(options), options),
  );
  command('skip-backup', 'let an operation go on although its backup failed')
    .argument('<operation>', 'its name, as status shows it')
    .action(async (operation: string, options: Options) => skipBackup(await adminOf(options), operation, options));
  command('discard', "delete the data that is set aside on the seats' volumes")
    .argument('[seat]', 'only on this seat')
    .option('--confirm <name>', "the cluster's name, to go ahead")
    .action(async (seat: string | undefined, options: Options<{ confirm?: string }>) =>
      discard(await adminOf(options), seat, options),
    );
  command('downgrade', 'take the members back to the minor version of etcd before theirs')
    .argument('<version>', 'the release that the stack names')
    .option('--confirm <name>', "the cluster's name, to go ahead")
    .action(async (version: string, options: DowngradeOptions) => downgrade(await adminOf(options), version, options));
}

function parseLimit(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 1 to ${most}.`);
}
