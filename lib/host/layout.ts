import { join } from 'node:path';

// Where things are on an instance. User data, the units and the host adapter all read it from here.

export const ETCD_USER = 'etcd';
export const NODE = '/usr/bin/node-24';
/** The program in the agent's bundle that the units run. */
export const COMMAND_FILE = 'cli.js';
export const INSTANCE_VARIABLE = 'ETCD_WARDEN_INSTANCE_ID';
export const LOG_GROUP_VARIABLE = 'ETCD_WARDEN_LOG_GROUP';

export const UNITS = {
  agent: 'etcd-warden-agent.service',
  shipper: 'etcd-warden-shipper.service',
  etcd: 'etcd-warden-etcd.service',
  forwarder: 'etcd-warden-forwarder.service',
} as const;

export const PATHS = {
  agent: '/opt/etcd-warden/agent',
  releases: '/opt/etcd-warden/etcd',
  settings: '/etc/etcd-warden/settings.json',
  environment: '/etc/etcd-warden/environment',
  state: '/var/lib/etcd-warden/state',
  /** The mount point of the seat's volume. */
  data: '/var/lib/etcd-warden/data',
  /** How far the journal has been forwarded. */
  forwarder: '/var/lib/etcd-warden/forwarder',
  volatile: '/run/etcd-warden',
  blockDevices: '/sys/block',
  deviceNodes: '/dev',
  processes: '/proc',
} as const;
export type Paths = Readonly<Record<keyof typeof PATHS, string>>;

export function pathsUnder(root: string): Paths {
  return Object.fromEntries(Object.entries(PATHS).map(([name, path]) => [name, join(root, path)])) as Paths;
}
