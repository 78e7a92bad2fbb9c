import type { Restorer } from '../agent/ports.ts';
import type { Catalog } from '../backup/catalog.ts';
import type { AgentSettings } from '../cluster/model/settings.ts';

/** The agent's port for the jobs that need etcd's programs and the bucket. They load etcd3, so they wait for a job. */
export function createRestorer(settings: AgentSettings, catalog: Catalog): Restorer {
  return {
    restore: async (context, job) => (await import('./restore.ts')).restore(settings, catalog, context, job),
    salvage: async (context, job) => (await import('./salvage.ts')).salvage(settings, catalog, context, job),
  };
}
