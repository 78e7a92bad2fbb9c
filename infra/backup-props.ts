import type * as s3 from 'aws-cdk-lib/aws-s3';
import type { ObjectType } from './exact-types.ts';

export interface BackupProps {
  /**
   * Copies the backups to another region or account, once a minute.
   *
   * @default - nothing leaves the region
   */
  readonly copy?: CopyProps;

  /**
   * A bucket of your own. The cluster uses the keys under its name. Turn versioning on, and expire old versions.
   *
   * @default - a private, encrypted, versioned bucket
   */
  readonly bucket?: s3.IBucket;

  /**
   * The minutes between two scheduled snapshots.
   *
   * @default 15
   */
  readonly everyMinutes?: number;

  /**
   * How many seconds of acknowledged writes may be lost along with every disk: 1 to 300. Under steady
   * writes, the change log makes 2.5 requests to S3 in each window.
   *
   * @default 5
   */
  readonly lossWindowSeconds?: number;

  /**
   * Which snapshots are kept. The newest two of each generation always are.
   *
   * @default - 6 recent hours, 48 hourly and 14 daily
   */
  readonly retention?: ObjectType<RetentionProps>;
}

export interface RetentionProps {
  /**
   * All snapshots of so many hours, with the change log: any moment in them can be restored.
   *
   * @default 6
   */
  readonly recentHours?: number;

  /**
   * The last snapshot of each of so many hours.
   *
   * @default 48
   */
  readonly hourly?: number;

  /**
   * The last snapshot of each of so many days (UTC).
   *
   * @default 14
   */
  readonly daily?: number;
}

export interface CopyProps {
  /**
   * The second bucket: that of an `EtcdBackupCopy`, or one of your own with versioning. If you import it, give its
   * `region` and `account`.
   */
  readonly bucket: s3.IBucket;

  /**
   * Which snapshots the copy keeps. The newest two of each generation always are, with the log from them.
   *
   * @default - as `backup.retention`, field by field
   */
  readonly retention?: ObjectType<RetentionProps>;

  /**
   * A second region of this account that gets the certificate authorities. A cluster of the same name there then
   * accepts the same client certificates.
   *
   * @default - they are not copied
   */
  readonly authoritiesRegion?: string;
}

export interface DrillProps {
  /**
   * With false, the stack has no drill function and no CodeBuild project, for an account that cannot have one. Nothing
   * then shows that the backups restore, and `backup verify` cannot run.
   *
   * @default true
   */
  readonly enabled?: boolean;

  /**
   * The hours between two scheduled drills. 0 turns the schedule off; `backup verify` still works.
   *
   * @default 24
   */
  readonly everyHours?: number;

  /**
   * The CodeBuild machine that restores the backup and runs etcd on it. `small` has at least 3 GB of memory and 64 GB
   * of disk, `medium` 7 GB and 128 GB, and `large` 15 GB and 128 GB.
   *
   * @default 'small'
   */
  readonly computeSize?: 'small' | 'medium' | 'large';
}

export interface InitialSeed {
  /** The bucket that holds the snapshot. */
  readonly bucket: s3.IBucket;
  /** A snapshot, or with a slash at the end, a cluster's folder in a copy of its backups. */
  readonly key: string;

  /**
   * The file is a member's own `member/snap/db`, which has no hash.
   *
   * @default false
   */
  readonly bareDb?: boolean;
}
