import type { HostLoad } from '../agent/signal-meter.ts';
import { readMemoryFile } from './memory-file.ts';

export function readLoad(): HostLoad {
  return parseLoad(readMemoryFile('/proc/meminfo') ?? '', readMemoryFile('/proc/stat') ?? '');
}

/** Time that the hypervisor has withheld counts as busy: a burstable instance without credits has no more to give. */
export function parseLoad(meminfo: string, stat: string): HostLoad {
  const bytesOf = (name: string): number => 1024 * Number(new RegExp(`^${name}: +(\\d+) kB$`, 'm').exec(meminfo)?.[1]);
  // user, nice, system, idle, iowait, irq, softirq and steal. The guests' times that follow are part of the first two.
  const times = (/^cpu +(.*)/.exec(stat)?.[1] ?? '').split(' ').slice(0, 8).map(Number);
  const totalTime = times.reduce((sum, time) => sum + time);
  const [, , , idle = 0, iowait = 0] = times;
  return {
    memoryBytes: bytesOf('MemTotal'),
    availableBytes: bytesOf('MemAvailable'),
    busyTime: totalTime - idle - iowait,
    totalTime,
  };
}
