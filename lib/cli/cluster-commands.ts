import { type Command, Option } from 'commander';
import { addAuthCommands } from './auth-commands.ts';
import { addAuthoritiesCommands } from './authorities-commands.ts';
import { addLookCommands, fromOption } from './backup-look-commands.ts';
import { addCertsCommands } from './certs-commands.ts';
import { addControlCommands } from './control-commands.ts';
import { addMoment } from './moment-options.ts';
import { adminOf, type Named, onCluster } from './on-cluster.ts';
import type { ReseedOptions } from './reseed.ts';
import { addRestoreCommand } from './restore-command.ts';
import { type StatusOptions, showStatus } from './status.ts';

const STATUS_EXAMPLES = `
Examples:
  etcd-warden status --cluster k8s --profile production --region eu-west-1
  etcd-warden status --watch
  etcd-warden status --check >/dev/null || echo "not healthy"`;

const BACKUP_EXAMPLES = `
Examples:
  etcd-warden backup now --cluster k8s
  etcd-warden backup list --json
  etcd-warden backup verify
  etcd-warden backup download latest --out snapshot.db`;

const RESEED_EXAMPLES = `
Without --confirm it verifies the source, prints what would be lost, and changes nothing.

Examples:
  etcd-warden reseed --to-time "10m ago"
  etcd-warden reseed --to-revision 81234 --confirm k8s
  etcd-warden reseed --from ./etcd.backup.gz --confirm k8s`;

/** The commands that ask a cluster's admin function. */
export function addClusterCommands(program: Command): void {
  onCluster(program, 'status', "show the controller's last observation, and what it waits for")
    .option('--json', 'print JSON')
    .option('--watch', 'keep printing each change; with --json, one object a line')
    .addOption(
      new Option('--check', 'exit with 2 if it is degraded, or 3 if no quorum is known to serve').conflicts('watch'),
    )
    .addHelpText('after', STATUS_EXAMPLES)
    .action(async (options: Named<StatusOptions>) => {
      const admin = await adminOf(options);
      await showStatus(async () => (await admin('status')).status, options);
    });

  addControlCommands(program);

  const backup = program
    .command('backup')
    .description('take backups, and look into them')
    .addHelpText('after', BACKUP_EXAMPLES);
  onCluster(backup, 'now', 'take a backup, and wait until it is published')
    .option('--json', 'print JSON')
    .action(async (options: Named<{ json?: boolean }>) =>
      (await import('./backup.ts')).backUpNow(await adminOf(options), options),
    );
  onCluster(backup, 'list', 'list the backups, and the revisions and times that can be restored')
    .addOption(fromOption())
    .option('--json', 'print JSON')
    .action(async (options: Named<{ from?: string; json?: boolean }>) =>
      (await import('./backup.ts')).listBackups(options),
    );
  onCluster(backup, 'verify', 'restore a backup and its change log to the side, and compare it with the cluster')
    .argument('[backup]', 'its ID, or "latest"', 'latest')
    .option('--json', 'print the outcome as JSON, and the progress on standard error')
    .addHelpText('after', '\nIt exits with 5 if the drill fails. The drill goes on if you interrupt this.')
    .action(async (id: string, options: Named<{ json?: boolean }>) =>
      (await import('./verify.ts')).verifyBackup(await adminOf(options), id, options),
    );
  addLookCommands(backup);

  addMoment(onCluster(program, 'reseed', 'replace the cluster with a new generation, seeded from a source'), 'restore')
    .option(
      '--from <source>',
      '"latest", "empty", a backup ID, s3://BUCKET/CLUSTER/, s3://BUCKET/KEY or a file',
      'latest',
    )
    .option('--copied-before <time>', 'ignore whatever s3://BUCKET/CLUSTER/ got from this time on')
    .option('--bare-db', "the file is a member's own member/snap/db, which has no hash")
    .option('--unfenced', 'go on even if members that are out of reach could still form a quorum')
    .option('--skip-unread', 'let a reseed that is under way go on without the volumes that status names as unread')
    .option('--dry-run', 'change nothing, even with --confirm')
    .option('--confirm <name>', "the cluster's name, to go ahead")
    .option('--request-id <id>', 'a second run with the same ID reseeds nothing')
    .option('--json', 'print the outcome as JSON, and the progress on standard error')
    .addHelpText('after', RESEED_EXAMPLES)
    .action(async ({ cluster, profile, region, ...options }: Named<ReseedOptions>) =>
      (await import('./reseed.ts')).reseed(await adminOf({ cluster, profile, region }), cluster ?? '', options),
    );

  addRestoreCommand(program);
  addCertsCommands(program);
  addAuthCommands(program);
  addAuthoritiesCommands(program);
}
