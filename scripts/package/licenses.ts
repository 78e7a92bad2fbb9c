import type { Plugin } from 'rolldown';
import license, { type Dependency } from 'rollup-plugin-license';

/** By release, the licences that only a package's README names. */
const IN_README: Record<string, string> = { 'humanize-number@0.0.2': 'MIT' };

/** Writes the licences of the bundled packages to `file`. One instance sees every build, and writes anew after each. */
export function listLicenses(cwd: string, file: string): Plugin {
  const template = (dependencies: Dependency[]): string => dependencies.map(entryOf).join('\n\n---\n\n');
  return (license as unknown as (options: object) => Plugin)({
    cwd,
    sourcemap: false,
    thirdParty: { multipleVersions: true, output: { file, template } },
  });
}

function entryOf({ name, version, license, author, repository, licenseText, noticeText }: Dependency): string {
  // Old packages declare `{ type }`.
  const declared = (license as { type?: string } | null)?.type ?? license ?? IN_README[`${name}@${version}`];
  if (!declared && !licenseText) throw new Error(`${name} ${version} names no licence, so it cannot be bundled.`);
  const fields = {
    Name: name,
    Version: version,
    License: declared,
    Author: author?.text(),
    Repository: typeof repository === 'string' ? repository : repository?.url,
  };
  const head = Object.entries(fields).flatMap(([field, value]) => (value ? `${field}: ${value}` : []));
  const text = licenseText ?? "The package names this licence, and has no file with the licence's text.";
  return [head.join('\n'), text, noticeText ?? []].flat().join('\n\n');
}
