import { etcdOf, MINORS } from '../support/etcd-minors.ts';

/** Fills the cache, before the workers start. One build keeps every core busy. */
export default async function setup() {
  for (const minor of MINORS) await etcdOf(minor);
}

if (import.meta.main) await setup();
