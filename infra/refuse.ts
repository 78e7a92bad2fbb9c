import type * as z from 'zod';
import { parse } from '../lib/common/parse.ts';

export function refuse(why: string): never {
  throw new Error(`EtcdCluster: ${why}.`);
}

export function check<T extends z.ZodType>(schema: T, value: unknown, prop: string): z.output<T> {
  return parse(schema, value, `EtcdCluster: ${prop}`);
}
