import { Argument, type Command, Option } from 'commander';
import {
  commaSeparated,
  parseGoal,
  parseName,
  parseNamespace,
  parseSelector,
  parseTimeout,
  repeated,
} from './parsers.ts';

export const bundleName = (): Argument => new Argument('<name>', 'the Bundle').argParser(parseName);
export const clusterName = (): Argument => new Argument('<name>', "the cluster's name on the hub").argParser(parseName);
export const output = (description = 'print data'): Option =>
  new Option('-o, --output <format>', description).choices(['json', 'yaml']);
export const clusters = (description: string): Option =>
  new Option('--cluster <name>', `${description}; repeatable`).argParser(commaSeparated(parseName));
export const timeout = (): Option =>
  new Option('--timeout <time>', 'how long to wait').argParser(parseTimeout).default(300_000, '5m');

export function withWaiting(declared: Command): Command {
  return declared.option('--wait <goal>', 'wait for applied, ready or stage=NAME', parseGoal).addOption(timeout());
}

export function withStack(declared: Command, description: string): Command {
  return declared.option('--stack <name>', description).option('--region <region>', "the stack's AWS region");
}

export function withProposal(declared: Command): Command {
  return withWaiting(
    declared
      .addArgument(bundleName())
      .option(
        '-f, --filename <path>',
        'a file, a folder (recursively) or - for standard input; repeatable',
        repeated(String),
      )
      .option('-k, --kustomize <dir>', 'a kustomization to build')
      .option('--bundle <file>', 'a Bundle, or a bare spec, to use as the spec')
      .addOption(clusters('deliver to this cluster'))
      .option('-l, --selector <selector>', 'deliver to clusters with these labels; repeatable', parseSelector)
      .addOption(new Option('--all-clusters', 'deliver to every cluster').conflicts(['cluster', 'selector']))
      .option('--allow-deselect', 'let the new targets drop clusters')
      .option('--target-namespace <name>', 'the namespace for manifests that name none', parseNamespace)
      .option('--recreate', 'delete and create an object whose change is immutable')
      .option('--no-recreate', 'undo an earlier --recreate')
      .option('--take-over', 'adopt existing objects even where values conflict')
      .option('--no-take-over', 'undo an earlier --take-over')
      .option('--note <text>', 'a note for the history'),
  );
}
