import {
  type Callable,
  type Docs,
  isClassType,
  isCollectionTypeReference,
  isInterfaceType,
  isNamedTypeReference,
  isPrimitiveTypeReference,
  loadAssemblyFromPath,
  type Property,
  type Type,
  type TypeReference,
} from '@jsii/spec';
import { packageRoot } from '../../lib/stack/bundles.ts';

// Prints docs/api.md from jsii's assembly. jsii-docgen would list all that each construct inherits from the CDK.

const HEAD = `# API reference

Generated from the comments in \`infra\` by \`npm run docs\`. [The construct](construct.md) has examples, and the names in [Python](construct.md#python).`;

const assembly = loadAssemblyFromPath(packageRoot());
const types = assembly.types ?? {};

const sections = [...reachedFrom(['etcd-warden.EtcdCluster', ...Object.keys(types)])].map(sectionOf);
console.log([HEAD, ...sections].join('\n\n'));

/** Each type comes after the first one that names it. */
function reachedFrom(names: string[], found = new Set<Type>()): Set<Type> {
  for (const type of names.flatMap((name) => types[name] ?? [])) {
    if (found.has(type)) continue;
    const { initializer, properties, methods } = { initializer: undefined, properties: [], methods: [], ...type };
    const named = JSON.stringify([initializer, inOrder(properties), methods]).match(/(?<="fqn":")[^"]+/g);
    reachedFrom(named ?? [], found.add(type));
  }
  return found;
}

function sectionOf(type: Type): string {
  return [`## ${type.name}`, textOf(type.docs), ...bodyOf(type)].filter(Boolean).join('\n\n');
}

function bodyOf(type: Type): string[] {
  if (isInterfaceType(type)) {
    const defaultOf = ({ optional, docs }: Property): string => (optional ? defaultText(docs) : 'required');
    const rows = inOrder(type.properties).map((it) => [
      `\`${it.name}\``,
      nameOf(it.type),
      defaultOf(it),
      textOf(it.docs),
    ]);
    return [table(['Prop', 'Type', 'Default', 'Meaning'], rows)];
  }
  if (!isClassType(type)) throw new Error(`The reference has no form for ${type.fqn}, which is an ${type.kind}.`);
  const props = type.initializer?.parameters?.at(-1);
  const properties = inOrder(type.properties).map((it) => [
    `\`${it.name}\``,
    nameOf(it.type) + (it.optional ? ', or absent' : ''),
    textOf(it.docs),
  ]);
  const methods = inOrder(type.methods).map((it) => [
    `\`${it.name}\``,
    parametersOf(it),
    it.returns ? nameOf(it.returns.type) : '',
    textOf(it.docs),
  ]);
  return [
    props ? `\`new ${type.name}(scope, id, props)\` takes ${nameOf(props.type)}.` : '',
    table(['Property', 'Type', 'Meaning'], properties),
    table(['Method', 'Parameters', 'Returns', 'Meaning'], methods),
  ];
}

/** As in the source. jsii sorts by name. */
function inOrder<T extends Pick<Property, 'locationInModule'>>(members: readonly T[] = []): T[] {
  return members.toSorted((a, b) => (a.locationInModule?.line ?? 0) - (b.locationInModule?.line ?? 0));
}

function parametersOf({ parameters = [] }: Callable): string {
  return parameters.map(({ name, optional, type }) => `\`${name}${optional ? '?' : ''}\`: ${nameOf(type)}`).join(', ');
}

function nameOf(type: TypeReference): string {
  if (isPrimitiveTypeReference(type)) return type.primitive;
  if (isCollectionTypeReference(type))
    return `${type.collection.kind === 'map' ? 'map' : 'list'} of ${nameOf(type.collection.elementtype)}`;
  if (!isNamedTypeReference(type)) throw new Error(`The reference has no form for ${JSON.stringify(type)}.`);
  const own = types[type.fqn]?.name;
  return own ? `[${own}](#${own.toLowerCase()})` : type.fqn.replace(/^[^.]+\.(aws_)?/, '');
}

/** By the CDK's custom, a dash begins a default that is prose and no value. */
function defaultText({ default: text = '' }: Docs = {}): string {
  return oneLine(text.replace(/^- /, ''));
}

function textOf({ summary = '', remarks = '' }: Docs = {}): string {
  return oneLine(`${summary} ${remarks}`);
}

function oneLine(text: string): string {
  return text.replace(/\s+/g, ' ').trim();
}

function table(head: string[], body: string[][]): string {
  if (body.length === 0) return '';
  const rows = body.map((row) => row.map((cell) => cell.replaceAll('|', '\\|')));
  const widths = head.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  return [head, widths.map((width) => '-'.repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`)
    .join('\n');
}
