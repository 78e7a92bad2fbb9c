import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createProgram } from '../../../lib/cli/program.ts';
import { packageRoot } from '../../../lib/stack/bundles.ts';

// Finds the commands in the README and the manual.

const CODE = /^ *```(\w*)\n(.*?)^ *```$|`([^`]+)`/gms;
const NOT_SHELL = ['ts', 'python', 'json', 'yaml', 'text'];
const PROGRAM = /^(etcd-warden|etcdctl|etcdutl|npm|npx|node|cdk|aws|kubectl|helm|git|curl|sudo|\w+ctl|micromamba) /;
const SCRIPT = /^(\.ci\/run|[\w./-]+\.sh)( |$)/;
const WORD_WITH_FLAG = /^[a-z][\w.-]* (.* )?--?[a-z]/;
const SUBCOMMANDS = createProgram({}).commands.map((command) => command.name());

/** The lines that a reader types into one shell: a code block's, or the one of a span in the text. */
export function readExamples() {
  const pages = ['README.md', ...globSync('docs/**/*.md', { cwd: packageRoot() }).toSorted()];
  const all = pages.flatMap((page) =>
    examplesIn(readFileSync(join(packageRoot(), page), 'utf8')).map((lines) => ({ page, lines })),
  );
  return all.filter(({ lines }, index) => all.findIndex((it) => `${it.lines}` === `${lines}`) === index);
}

export function examplesIn(markdown) {
  return [...markdown.matchAll(CODE)].flatMap(([, language, block, span]) =>
    span ? inSpan(span) : inBlock(language, block),
  );
}

function inBlock(language, block) {
  const lines = block
    .replaceAll('\\\n', '')
    .split('\n')
    .map((line) => line.replace(/(^|\s)#( .*|$)/, '').trim())
    .filter(Boolean);
  // A block without a language may be a diagram, or output.
  const isShell = language ? !NOT_SHELL.includes(language) : lines.some(isCommand);
  return isShell ? [lines.flatMap(spellOut)] : [];
}

function inSpan(span) {
  const text = span.replaceAll('\\|', '|').replace(/\s+/g, ' ');
  const line = SUBCOMMANDS.some((name) => text.startsWith(`${name} `)) ? `etcd-warden ${text}` : text;
  return isCommand(line) ? spellOut(line).map((it) => [it]) : [];
}

function isCommand(text) {
  const command = text.replace(/^(\w+=\S+ )+/, '');
  return [PROGRAM, SCRIPT, WORD_WITH_FLAG].some((pattern) => pattern.test(command));
}

/** A synopsis stands for the bare command, and for the command with each of its optional parts. */
function spellOut(line) {
  const parts = [...line.matchAll(/ \[([^\]]+?)( \.\.\.)?\](?= |$)/g)];
  const bare = parts.reduce((text, [whole]) => text.replace(whole, ''), line);
  return [bare, ...parts.flatMap(([, part]) => part.split('|').map((choice) => `${bare} ${choice}`))];
}
