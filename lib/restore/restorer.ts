import type { Restorer } from '../agent/ports.ts';
import type { Catalog } from '../backup/catalog.ts';
import type { AgentSettings } from '../cluster/model/settings.ts';

/** It loads etcd3, which the agent's start does without. */
export const loadRestore = (): Promise<typeof import('./restore.ts')> => import('./restore.ts');

/** The agent's port for the jobs that need etcd's programs and the bucket. */
export function createRestorer(settings: AgentSettings, catalog: Catalog): Restorer {
  return {
    restore: async (context, job) => (await loadRestore()).restore(settings, catalog, context, job),
    salvage: async (context, job) => (await import('./salvage.ts')).salvage(settings, catalog, context, job),
  };
}
