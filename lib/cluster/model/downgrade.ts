import { compareVersions } from 'compare-versions';
import { commandFor } from './controls.ts';
import { compareMinors, minorBefore, minorOf, type Software, STEPPING_STONES } from './software.ts';

export function isEarlierMinor({ release: a }: Software, { release: b }: Software): boolean {
  return a !== undefined && b !== undefined && compareMinors(a.version, b.version) < 0;
}

/** Why etcd's procedure cannot take a cluster from one to the other, which is of an earlier minor version. */
export function objectionToDowngrade(from: Software, to: Software): string | undefined {
  const [running, version] = [from.release?.version ?? '', to.release?.version ?? ''];
  // Both run side by side, and a cancelled downgrade is an upgrade, so it needs the patch release that an upgrade does.
  const least = STEPPING_STONES[minorOf(running)];
  if (!least) return `There is no downgrade from etcd ${minorOf(running)}. Deploy ${running} again`;
  const remedy = `Deploy ${least} or a later release of ${minorOf(least)}`;
  if (minorOf(version) !== minorBefore(running))
    return `A downgrade goes back one minor version at a time. ${remedy} first`;
  if (compareVersions(version, least) < 0) return `etcd ${version} is too old to run beside ${running}. ${remedy}`;
  return undefined;
}

export function downgradeCommand(cluster: string, version: string | undefined): string {
  return `${commandFor(cluster, `downgrade ${version}`)} --confirm ${cluster}`;
}
