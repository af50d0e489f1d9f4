import { Argument, Option } from 'commander';
import type { DeclareCommand } from './command-tree.ts';
import { parseName, parseNamespace, parseRevision, parseSelector, parseSubject, repeated } from './parsers.ts';
import { bundleName, output, RepeatableOption } from './shared-options.ts';

const oneCluster = (description: string): Option => new Option('--cluster <name>', description).argParser(parseName);
const selector = (description: string): Option =>
  new RepeatableOption('-l, --selector <selector>', description, parseSelector);

export function declareQueries(command: DeclareCommand): void {
  command(
    'history',
    "list a Bundle's revisions, and who did what and when",
    '',
    ['history web'],
    () => import('../commands/history.ts'),
  )
    .addArgument(bundleName())
    .addOption(output());
  command(
    'show',
    'print the manifests of a revision',
    'Secret values show as ***.',
    ['show web', 'show web --revision 7 --cluster prod-eu'],
    () => import('../commands/show.ts'),
  )
    .addArgument(bundleName())
    .option('--revision <revision>', "by default the cluster's, or the one being delivered", parseRevision)
    .addOption(oneCluster('apply the overrides and fill in the templates for this cluster'))
    .addOption(output());
  command(
    'clusters',
    'list the clusters, and why some are not ready',
    '',
    ['clusters', 'clusters -l env=prod'],
    () => import('../commands/clusters.ts'),
  )
    .addOption(selector('only clusters with these labels'))
    .addOption(output());
  command(
    'tree',
    "list a Bundle's objects and pods on a cluster",
    '',
    ['tree web --cluster prod-eu'],
    () => import('../commands/tree.ts'),
  )
    .addArgument(bundleName())
    .addOption(oneCluster('the cluster').makeOptionMandatory())
    .addOption(output());
  command(
    'images',
    'list which image runs where',
    'It gives what the delivered workloads had when they were last read.',
    ['images', 'images nginx', "images 'api*:1.4' --cluster prod-eu"],
    () => import('../commands/images.ts'),
  )
    .argument('[pattern]', 'text in the image; * stands for any')
    .addOption(oneCluster('only on this cluster'))
    .addOption(output());
}

export function declareTenant(command: DeclareCommand): void {
  command(
    'tenant',
    'give a team a namespace on the hub and on clusters',
    'Its Bundles deliver as a ServiceAccount that is admin of that namespace. Run it again to add more.',
    ['tenant add shop -l env=dev', 'tenant add shop -l env=prod --approver-group shop-leads'],
    () => import('../commands/tenant.ts'),
  )
    .addArgument(new Argument('<action>', 'what to do').choices(['add']))
    .addArgument(new Argument('<tenant>', "the team's namespace").argParser(parseNamespace))
    .addOption(selector('the clusters that it may use'))
    .addOption(new Option('--all-clusters', 'every cluster that has joined').conflicts('selector'))
    .addOption(
      new RepeatableOption(
        '--group <name>',
        "a group that may push; by default the namespace's name",
        repeated(parseSubject),
      ),
    )
    .addOption(new RepeatableOption('--user <name>', 'a user who may push', repeated(parseSubject)))
    .addOption(new RepeatableOption('--approver-group <name>', 'a group that may approve', repeated(parseSubject)))
    .addOption(
      new RepeatableOption('--allow-url <prefix>', 'let it fetch from and notify these URLs', repeated(String)),
    )
    .addOption(output());
}
