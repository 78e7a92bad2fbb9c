import * as z from 'zod';

const milliseconds = z.number().min(0).max(1e6);
const percent = z.number().min(0).max(100);

/** What an agent measures on its host, and on the member there. What is not known is absent. */
export const signalsSchema = z
  .object({
    /** The 99th percentiles, over `latencyWindow`. */
    walFsyncMs: milliseconds,
    backendCommitMs: milliseconds,
    /** Over `countWindow`, or as much of it as the agent has seen. */
    leaderChanges: z.int().min(0),
    failedProposals: z.int().min(0),
    memoryBytes: z.int().positive(),
    /** All but what the kernel calls available, so the page cache counts as free. */
    memoryUsedPercent: percent,
    /** Of all cores, since the measurement before. */
    cpuUsedPercent: percent,
  })
  .partial();
export type Signals = z.infer<typeof signalsSchema>;
