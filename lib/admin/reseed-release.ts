import { type DataVersions, describeTooNew, minorNeededBy } from '../cluster/model/data-versions.ts';
import { isEarlierMinor } from '../cluster/model/downgrade.ts';
import type { ClusterRecord } from '../cluster/model/record.ts';
import { type Settings, softwareOf } from '../cluster/model/settings.ts';

// A reseed runs the release that a new member would, which is not always the one that the stack names.

/** Why the reseed's etcd cannot read the source, if it cannot. The agent checks again before anything is fenced. */
export function objectionToVersions(
  settings: Settings,
  { lineup, status }: ClusterRecord,
  versions: DataVersions = {},
): string | undefined {
  const wanted = settings.etcd?.version;
  // Members of a stack that names no release run their hosts' own.
  const base = lineup?.base.release?.version ?? wanted ?? status?.members.find((it) => it.version)?.version;
  const needs = base && minorNeededBy(versions, base);
  if (!needs) return undefined;
  if (!wanted || minorNeededBy(versions, wanted)) return describeTooNew(needs, base);
  // Once the generation has ended, the controller takes the deployed release for such a source.
  if (status?.quorum !== 'held') return undefined;
  return `the source holds data of etcd ${needs}, and a reseed runs etcd ${base} until ${wanted} is rolled out`;
}

export function releaseNotes(settings: Settings, { lineup }: ClusterRecord): string[] {
  if (!lineup || !isEarlierMinor(softwareOf(settings), lineup.base)) return [];
  return [
    `The new generation runs etcd ${lineup.base.release?.version}, as this one does, and not ${settings.etcd?.version}. ` +
      'Downgrade it afterwards',
  ];
}
