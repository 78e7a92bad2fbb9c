import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as s3 from 'aws-cdk-lib/aws-s3';

export interface VolumeProps {
  /**
   * 4 or more. A reseed needs room for three copies of the database, and synth warns if there is too little for one at
   * its quota. An existing volume grows in place, and never shrinks.
   *
   * @default 20
   */
  readonly sizeGiB?: number;

  /**
   * 3,000 or more, and at most 500 for each GiB.
   *
   * @default 3000
   */
  readonly iops?: number;

  /**
   * In MiB/s: 125 to 2,000, and at most a quarter of `iops`.
   *
   * @default 125
   */
  readonly throughput?: number;

  /**
   * Another key applies to new volumes only.
   *
   * @default - the account's default key for EBS
   */
  readonly kmsKey?: kms.IKey;
}

/** A .tar.gz with `etcd`, `etcdctl` and `etcdutl` for the instances' architecture, at the top or in one folder. */
export interface EtcdArchive {
  /** The bucket that holds the archive. */
  readonly bucket: s3.IBucket;
  /** The archive's key in it. */
  readonly key: string;
  /** The archive's SHA-256, as 64 hexadecimal digits in lower case. */
  readonly sha256: string;
  /** Such as `3.5.30`. */
  readonly version: string;
}

export interface MaintenanceProps {
  /**
   * How much history etcd keeps when it compacts. 0 turns compaction off. A change is rolled out like one of `etcdFlags`.
   *
   * @default 300
   */
  readonly keepHistorySeconds?: number;

  /**
   * A member is defragmented when this share of its database is free space, and at least `defragmentAtMiB` is.
   *
   * @default 50
   */
  readonly defragmentAtPercent?: number;

  /**
   * The least free space, in MiB, for which a member is defragmented.
   *
   * @default 100
   */
  readonly defragmentAtMiB?: number;

  /**
   * How often the voters' keys and values are compared. 0 turns it off.
   *
   * @default 60
   */
  readonly compareEveryMinutes?: number;
}
