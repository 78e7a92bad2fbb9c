import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import type { AlarmName } from './alarms.ts';

// Types of the public API that jsii cannot express. It reads exact-types.jsii.ts in place of this file.

export type AlarmsByName = Readonly<Partial<Record<AlarmName, Alarm>>>;

/** Unlike the interface itself, this can be assigned to a `Record<string, …>`. */
export type ObjectType<T> = { [Key in keyof T]: T[Key] };
