import type { Command, Option } from 'commander';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { BUNDLES, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { type Collection, NAMESPACES } from '../../lib/kube/paths.ts';
import { print } from '../output/terminal.ts';

const HUB_DEADLINE_MS = 2000;

type Candidate = readonly [word: string, description?: string];

/** What the words before the cursor amount to. */
interface PartialCommandLine {
  readonly command?: Command;
  readonly options: readonly Option[];
  readonly values: Readonly<Record<string, string | undefined>>;
  readonly operands: number;
  /** The flag whose value is being typed. */
  readonly open?: Option;
}

function findOption(options: readonly Option[], word: string): Option | undefined {
  return options.find(({ long, short }) => word === long || word === short);
}

function consumeWord(program: Command, typed: PartialCommandLine, word: string): PartialCommandLine {
  if (typed.open) return { ...typed, values: { ...typed.values, [typed.open.attributeName()]: word }, open: undefined };
  if (word.startsWith('-')) {
    const [flag = '', value] = word.split(/=(.*)/s);
    const option = findOption(typed.options, flag);
    const opened = { ...typed, open: option?.required ? option : undefined };
    return value !== undefined && opened.open ? consumeWord(program, opened, value) : opened;
  }
  if (typed.command) return { ...typed, operands: typed.operands + 1 };
  const command = program.commands.find((one) => one.name() === word);
  return { ...typed, command, options: [...(command?.options ?? []), ...program.options] };
}

/** The names in a collection on the hub, or none if the hub is missing or slow. */
async function listNames(of: Collection, { values }: PartialCommandLine): Promise<Candidate[]> {
  try {
    const hub = (await import('../input/hub.ts')).openHub(values);
    const objects = await hub.list<HasMetadata>(of, { metadataOnly: true, deadlineMs: HUB_DEADLINE_MS });
    return objects.map(({ metadata }) => [metadata.name]);
  } catch {
    return [];
  }
}

async function valuesFor(option: Option, typed: PartialCommandLine): Promise<Candidate[]> {
  if (option.long === '--cluster' || option.long === '--only') return listNames(TARGET_CLUSTERS, typed);
  if (option.long === '--namespace') return listNames(NAMESPACES, typed);
  return (option.long === '--wait' ? ['applied', 'ready'] : (option.argChoices ?? [])).map((word) => [word]);
}

async function candidatesFor(program: Command, typed: PartialCommandLine, word: string): Promise<Candidate[]> {
  const { command, options, open } = typed;
  if (open) return valuesFor(open, typed);
  const flags = options.map(({ long = '', description }): Candidate => [long, description]);
  if (word.startsWith('-')) {
    const option = word.includes('=') ? findOption(options, word.slice(0, word.indexOf('='))) : undefined;
    return option
      ? (await valuesFor(option, typed)).map(([value]) => [`${option.long}=${value}`])
      : [...flags, ['--help', 'print help']];
  }
  if (!command) return program.commands.map((one) => [one.name(), one.summary()]);
  const argument = command.registeredArguments[typed.operands];
  if (!argument) return flags;
  if (argument.argChoices) return argument.argChoices.map((choice) => [choice]);
  if (argument.name() !== 'name') return [];
  const isCluster = ['join', 'leave'].includes(command.name());
  return listNames(
    isCluster ? TARGET_CLUSTERS : { ...BUNDLES, namespace: typed.values.namespace ?? ADMIN_NAMESPACE },
    typed,
  );
}

/** Prints the completions of the last word, one per line, each with a tab before its description. */
export async function run(program: Command, words: readonly string[]): Promise<void> {
  const word = words.at(-1) ?? '';
  const start: PartialCommandLine = { options: program.options, values: {}, operands: 0 };
  const typed = words.slice(0, -1).reduce((before, next) => consumeWord(program, before, next), start);
  const candidates = await candidatesFor(program, typed, word);
  print(candidates.filter(([text]) => text.startsWith(word)).map((candidate) => candidate.join('\t')));
}
