import { Argument, type Command, Option } from 'commander';
import {
  commaSeparated,
  parseName,
  parseNamespace,
  parseSelector,
  parseTimeout,
  parseTolerable,
  parseWaitCondition,
  repeated,
} from './parsers.ts';

/** A flag that may be given several times. `parse` gets each value and the result so far. */
export class RepeatableOption<T> extends Option {
  constructor(flags: string, description: string, parse: (text: string, before?: T) => T) {
    super(flags, `${description}; repeatable`);
    this.argParser<T>(parse);
  }
}

export const bundleName = (): Argument => new Argument('<name>', 'the Bundle').argParser(parseName);
export const clusterName = (): Argument => new Argument('<name>', "the cluster's name on the hub").argParser(parseName);
export const output = (description = 'print data'): Option =>
  new Option('-o, --output <format>', description).choices(['json', 'yaml']);
export const clusters = (description: string): Option =>
  new RepeatableOption('--cluster <name>', description, commaSeparated(parseName));
export const timeout = (): Option =>
  new Option('--timeout <time>', 'how long to wait').argParser(parseTimeout).default(300_000, '5m');

export function withWaitFlags(declared: Command): Command {
  return declared
    .option('--wait <goal>', 'wait for applied, ready or stage=NAME', parseWaitCondition)
    .addOption(
      new RepeatableOption(
        '--tolerate <states>',
        'do not wait for clusters that are suspended or unreachable',
        commaSeparated(parseTolerable),
      ),
    )
    .addOption(timeout());
}

/** The flags of a command that removes something or goes back. `confirm` acts on them. */
export function withConfirmFlags(declared: Command): Command {
  return declared
    .option('--dry-run', 'say what would happen, and change nothing')
    .option('-y, --yes', 'do not ask first on a terminal');
}

export function withStackFlags(declared: Command, description: string): Command {
  return declared.option('--stack <name>', description).option('--region <region>', "the stack's AWS region");
}

export function withPushFlags(declared: Command): Command {
  return withWaitFlags(
    declared
      .addArgument(bundleName())
      .addOption(
        new RepeatableOption(
          '-f, --filename <path>',
          'a file, a folder (recursively) or - for standard input',
          repeated(String),
        ),
      )
      .option('-k, --kustomize <dir>', 'a kustomization to build')
      .option('--chart <chart>', 'a Helm chart to render for each cluster: a folder, a .tgz or a URL')
      .option('--version <version>', "the chart's version, or a range, for a chart in a repository")
      .addOption(new RepeatableOption('--values <file>', "a file of the chart's values", repeated(String)))
      .addOption(new RepeatableOption('--set <key=value>', "a value, in the syntax of Helm's --set", repeated(String)))
      .addOption(new RepeatableOption('--set-string <key=value>', 'the same, and always text', repeated(String)))
      .option('--release-name <name>', "the Helm release's name; by default the Bundle's")
      .option('--plain-http', 'fetch the chart and its dependencies over plain HTTP')
      .option('--bundle <file>', 'a Bundle, or a bare spec, to use as the spec')
      .addOption(clusters('deliver to this cluster'))
      .addOption(
        new RepeatableOption('-l, --selector <selector>', 'deliver to clusters with these labels', parseSelector),
      )
      .addOption(new Option('--all-clusters', 'deliver to every cluster').conflicts(['cluster', 'selector']))
      .option('--allow-deselect', 'let the new targets drop clusters')
      .option('--allow-prune', 'let this push drop many objects, or all')
      .option('--target-namespace <name>', 'the namespace for manifests that name none', parseNamespace)
      .option('--create-namespace', 'create that namespace where it is missing')
      .option('--recreate', 'delete and create an object whose change is immutable')
      .option('--no-recreate', 'undo an earlier --recreate')
      .option('--take-over', 'adopt existing objects even where values conflict, in this push')
      .option('--no-take-over', 'undo an earlier --take-over')
      .option('--force', 'deliver content that was rolled back')
      .option('--note <text>', 'a note for the history'),
  );
}
