import { homedir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { fetchFromDebian } from '../../lib/sandbox/etcd/debian.ts';
import { findEtcd } from '../../lib/sandbox/etcd/find.ts';
import { openSandbox } from './sandbox.ts';

/** Debian trixie's etcd, in a cache of its own. Without it the test fails. */
export function olderEtcd() {
  const XDG_CACHE_HOME = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'etcd-warden', 'trixie');
  const source = { name: 'Debian trixie', fetch: (work) => fetchFromDebian('trixie', work) };
  return findEtcd({ XDG_CACHE_HOME }, console.log, async () => [source]);
}

/** Puts a release where a deploy would. */
export async function mirror({ account, catalog, deployment }, { body, sha256, release }) {
  account.buckets.create(deployment.settings.bucket);
  await catalog.objects.put(catalog.releaseKey(sha256), body);
  return release;
}

/** A healthy cluster on a release from `packRelease`. */
export async function startOn(packed, options = {}) {
  const cluster = await openSandbox({ etcd: packed.release, ...options });
  await mirror(cluster, packed);
  return cluster.start();
}

export const allRun = (version) => (status) => !status.rollout && status.members.every((it) => it.version === version);

export function redeploy(cluster, changes) {
  cluster.forget();
  cluster.deployment.redeploy(changes);
  void cluster.wake();
}

/** Both schedules, every few seconds and not every minute. */
export function hurry(cluster) {
  const timer = setInterval(() => {
    void cluster.wake();
    void cluster.deployment.backup.invoke({});
  }, 3000);
  onTestFinished(() => clearInterval(timer));
}

export async function enableAuthentication(cluster) {
  const { auth } = cluster.client();
  await auth.userAdd({ name: 'root', options: { no_password: true } });
  await auth.userGrantRole({ user: 'root', role: 'root' });
  await auth.authEnable({});
}

/** The first group of each action that matches. */
export const named = ({ actions }, pattern) => actions.flatMap((line) => pattern.exec(line)?.[1] ?? []);
