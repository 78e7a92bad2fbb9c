import type { Release } from '../cluster/model/software.ts';

/** The SHA-256 of etcd's release archives, by version and architecture, as Kubespray lists them. */
const PINNED: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  '3.5.30': {
    amd64: 'a495115162845640be08c6cda069ff961260dbced53207c5a83b1b006ff2ea8e',
    arm64: '4d19473d2567a58e1dbf556e0813b91d506666e58d23bfd5370660c67639eb5e',
  },
  '3.5.31': {
    amd64: 'e76b75c73b10196dfeb1c52fcdf9f4014e51f3082f65f28fb2e69a7bec1f916b',
    arm64: '1fc441acb75486c076db0900470b18da61ee529a5d54df7c619dfc12dd13b984',
  },
  '3.5.32': {
    amd64: '83532f9290ee89106c4c9d0467220f65623c1faadaab800d727f7beccce4d7dd',
    arm64: '89f3ec49bc026c77ab5862c34f0623f09b48ec75e659082c92829669c6e36b3c',
  },
  '3.5.33': {
    amd64: '5025b5b24d81a9616b6e284ccd439b9a3df055ef8fdcdc142af3ec8f6a3b3c95',
    arm64: '0764c5c0acef155f4bfa0487791cc5776adef66315bf16ec0653883bfd463a90',
  },
  '3.6.11': {
    amd64: '8756f7a4eaf921668a83de0bf13c0f65cae9186a165696e3ae8396afe6f557ed',
    arm64: '5302f1a6157c34eb0568c75fba9d06da98353576df04399f08645bef634acd2d',
  },
  '3.6.12': {
    amd64: 'd2564bb50b58e52fbaf3bde4a9561a1d04e20cdc761f795580e4d615d5d41355',
    arm64: '147afc710e164fa342ad8561bcca8903f3913bd9fb9ae0c83c857b1d868189cc',
  },
  '3.6.13': {
    amd64: 'b4928654aed84d90952620c7144555e4186d795e1e7414e65fe0cf6265fd0465',
    arm64: '5ab53ff70301fa9d782fa4b59fdfc1fae49ffdf427a0afb3cd313a93449800fc',
  },
  '3.6.14': {
    amd64: 'ffe840ff9295808e88cce2794a18a5ac87f12a5203c8314d0bf6aa119b41bac5',
    arm64: 'fa1b80565ee6fc2df1ae6f57a508b221f3ecc7d591c317c581cd8281b0842b3e',
  },
};

export const PINNED_VERSIONS: readonly string[] = Object.keys(PINNED);

export const SUPPORTED_MINORS: readonly string[] = ['3.5', '3.6', '3.7'];

/** For a stack that names no version. It stays on 3.5 for good, so that no such stack changes its minor version by itself. */
export const DEFAULT_VERSION = '3.5.33';

/** For a new cluster: of the newest minor version that is both pinned and tested. */
export const RECOMMENDED_VERSION = '3.6.14';

export interface Archive {
  readonly url: string;
  readonly sha256: string;
}

export function archiveNameOf(version: string, arch: string): string {
  return `etcd-v${version}-linux-${arch}.tar.gz`;
}

export function upstreamUrlOf(version: string, arch: string): string {
  return `https://github.com/etcd-io/etcd/releases/download/v${version}/${archiveNameOf(version, arch)}`;
}

export function releaseOf(version: string, arch: string): Archive | undefined {
  const sha256 = PINNED[version]?.[arch];
  return sha256 ? { url: upstreamUrlOf(version, arch), sha256 } : undefined;
}

/** The name of the pinned archive that has this hash. */
export function pinnedArchiveWith(sha256: string): string | undefined {
  return Object.entries(PINNED).flatMap(([version, archives]) =>
    Object.keys(archives).flatMap((arch) => (archives[arch] === sha256 ? archiveNameOf(version, arch) : [])),
  )[0];
}

/** With the hashes for every architecture, so that a change of the instance type is no change of the release. */
export function pinnedRelease(version: string): Release {
  return { version, archives: { ...PINNED[version] } };
}

export const TOOLS = ['etcd', 'etcdctl', 'etcdutl'] as const;

/** The first release that can restore with a revision bump. */
export const OLDEST_VERSION = '3.5.10';

/** This machine's architecture, as etcd's archives name it. */
export const ARCH: string = process.arch === 'x64' ? 'amd64' : process.arch;

/** From the output of `etcd --version`. */
export function parseVersion(output: string): string | undefined {
  return /^etcd Version: (\d+\.\d+\.\d+)/.exec(output)?.[1];
}
