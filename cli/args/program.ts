import { Command, Option } from 'commander';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import manifest from '../../package.json' with { type: 'json' };
import { printError } from '../output/terminal.ts';
import { COMMAND_GROUPS, type CommandLoader, type DeclareCommand } from './command-tree.ts';
import { parseNamespace } from './parsers.ts';
import { RepeatableOption } from './shared-options.ts';

/** Carries out a command whose line has been parsed. */
type Invoke = (name: string, load: CommandLoader, options: object) => Promise<void>;

function examples(lines: readonly string[]): string {
  return [
    '',
    'Examples:',
    ...lines.map(
      (line) => `  ${line.includes('| kubeferry') || line.startsWith('source') ? line : `kubeferry ${line}`}`,
    ),
  ].join('\n');
}

function declarer(program: Command, invoke: Invoke): DeclareCommand {
  return (name, summary, more, shown, load) => {
    const declared = program.command(name);
    return declared
      .summary(summary)
      .description(`${summary[0]?.toUpperCase()}${summary.slice(1)}. ${more}`.trim())
      .addHelpText('after', examples(shown))
      .showHelpAfterError(`Run kubeferry ${name} --help for its flags and examples.`)
      .action(() => {
        const named = declared.registeredArguments.map((argument, index) => [
          argument.name(),
          declared.processedArgs[index],
        ]);
        return invoke(name, load, { ...declared.optsWithGlobals(), ...Object.fromEntries(named) });
      });
  };
}

/**
 * Refuses a second value for a flag that takes one. Commander would keep only the last, so `-k a -k b` would push b
 * alone and prune all of a.
 */
function refuseRepeats(command: Command): void {
  for (const option of command.options) {
    if (!option.required || option instanceof RepeatableOption) continue;
    let times = 0;
    command.on(`option:${option.name()}`, () => {
      if (++times > 1) command.error(`option '${option.flags}' can be given only once`);
    });
  }
}

/** The program's own `--version` takes no value, so it lets `--version=V` through to `push` and `diff`. */
function passChartVersion(program: Command): void {
  const parse = program.parseOptions.bind(program);
  program.parseOptions = (args) => {
    const at = args.indexOf('--version');
    const isOfChart =
      at > 0 && at < args.length - 1 && args.slice(0, at).some((arg) => arg === 'push' || arg === 'diff');
    return parse(isOfChart ? args.toSpliced(at, 2, `--version=${args[at + 1]}`) : args);
  };
}

/** Builds the parser. It prints wrong usage, help and the version, and then throws a CommanderError. */
export function newProgram(invoke: Invoke): Command {
  const program = new Command('kubeferry')
    .description('Keeps Kubernetes objects applied across a fleet of clusters.')
    .option('--kubeconfig <file>', "the hub's kubeconfig; by default as in kubectl")
    .option('--context <name>', "the hub's context in it")
    .addOption(
      new Option('-n, --namespace <name>', "the Bundles' namespace on the hub")
        .argParser(parseNamespace)
        .default(ADMIN_NAMESPACE, ADMIN_NAMESPACE),
    )
    .version(manifest.version, '-V, --version', 'print the version')
    .helpOption('-h, --help', 'print help')
    .showHelpAfterError('Run kubeferry --help for the commands.')
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (text) => printError(text.replace(/^error: /, '')) })
    .addHelpText('after', examples(['demo', 'push web -f manifests/ --all-clusters --wait applied', 'status']))
    .exitOverride();
  for (const [heading, declareGroup] of Object.entries(COMMAND_GROUPS)) {
    declareGroup(declarer(program.commandsGroup(heading), invoke));
  }
  program.commands.forEach(refuseRepeats);
  passChartVersion(program);
  return program.helpCommand('help [command]', "print a command's flags and examples");
}
