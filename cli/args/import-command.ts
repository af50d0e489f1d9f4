import { Argument, InvalidArgumentError } from 'commander';
import type { DeclareCommand } from './command-tree.ts';
import { parseAnnotation, parseName, parseNamespace, repeated } from './parsers.ts';
import { clusters, output, RepeatableOption, timeout } from './shared-options.ts';

function parseRelease(text: string): { namespace: string; name: string } {
  const [namespace = '', name, ...rest] = text.split('/');
  if (!name || rest.length > 0) throw new InvalidArgumentError('Write it as NAMESPACE/RELEASE.');
  return { namespace: parseNamespace(namespace), name: parseName(name) };
}

export function declareImport(command: DeclareCommand): void {
  command(
    'import',
    'make Bundles of what Flux, Argo CD or Helm deploys',
    'Names on standard error each field that is not carried over, and exits with 1 if an app got no Bundle.',
    [
      'import flux -f fleet/ --out bundles/',
      'import argocd --cluster hub',
      'import helm shop/web --cluster prod-eu --repo https://charts.example',
    ],
    () => import('../commands/import.ts'),
  )
    .addArgument(new Argument('<tool>', 'the tool').choices(['flux', 'argocd', 'helm']))
    .addArgument(new Argument('[release]', 'for helm, one NAMESPACE/RELEASE; by default all').argParser(parseRelease))
    .addOption(
      new RepeatableOption(
        '-f, --filename <path>',
        'a checkout, a file or folder of one, or - for standard input',
        repeated(String),
      ),
    )
    .addOption(clusters('read this joined cluster; with -f, the cluster that the files are for'))
    .option('--repo <url>', "the checkout's git repository, or for helm the charts' repository")
    .addOption(
      new RepeatableOption(
        '--annotation <key=value>',
        'for argocd, an annotation that every cluster has',
        repeated(parseAnnotation),
      ),
    )
    .option('--out <dir>', 'write a file for each Bundle into this folder')
    .option('--apply', 'move each app over, if nothing but marks would change')
    .option('-y, --yes', 'do not ask first on a terminal')
    .addOption(timeout())
    .addOption(output('print a List in this format'));
}
