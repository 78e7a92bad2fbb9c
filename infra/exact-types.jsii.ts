import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';

// What the types of exact-types.ts are in other languages. `moduleSuffixes` in tsconfig.jsii.json selects this file.

export type AlarmsByName = Record<string, Alarm>;

export type ObjectType<T> = T;
