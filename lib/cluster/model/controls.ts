import * as z from 'zod';

export const pauseSchema = z.looseObject({ at: z.iso.datetime(), reason: z.string().optional() });

/** The operator's standing instructions. Admin writes them, and they hold until it changes them. */
export const controlsSchema = z.looseObject({
  format: z.literal(1),
  stamp: z.string(),
  paused: pauseSchema.optional(),
  /** Different after each `resume`. */
  resumed: z.string().optional(),
  /** The seats to be replaced. Names are never used twice, so one that stays listed does no harm. */
  replace: z.array(z.string()),
  /** The zones that are to have no seat. */
  evacuate: z.array(z.string()).optional(),
  /** The IDs of operations that may go on without their backup. */
  skipBackup: z.array(z.string()).optional(),
  /** The ID of the downgrade that is confirmed. */
  downgrade: z.string().optional(),
  /** By seat, the folders of data that was set aside and is to be deleted. No name is used twice. */
  discard: z.looseObject({ id: z.string(), folders: z.record(z.string(), z.array(z.string())) }).optional(),
});
export type Controls = z.infer<typeof controlsSchema>;

export function commandFor(cluster: string, command: string): string {
  return `etcd-warden ${command} --cluster ${cluster}`;
}
