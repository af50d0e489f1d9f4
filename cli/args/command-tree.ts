import { Argument, type Command, Option } from 'commander';
import { declareImport } from './import-command.ts';
import {
  commaSeparated,
  parseAnnotation,
  parseLabel,
  parseName,
  parseNamespace,
  parsePort,
  parseRevision,
  parseTenant,
  parseTimeout,
  repeated,
} from './parsers.ts';
import { declareQueries, declareTenant } from './query-commands.ts';
import {
  bundleName,
  clusterName,
  clusters,
  output,
  RepeatableOption,
  timeout,
  withConfirmFlags,
  withPushFlags,
  withStackFlags,
  withWaitFlags,
} from './shared-options.ts';

/** A command's module, loaded only when it runs. Its options are its flags, and its arguments under their names. */
export type CommandLoader = () => Promise<{ run(options: never): Promise<unknown> }>;
export type DeclareCommand = (
  name: string,
  summary: string,
  details: string,
  examples: readonly string[],
  load: CommandLoader,
) => Command;

function declareSetup(command: DeclareCommand): void {
  command(
    'demo',
    'try it all on local clusters',
    'Starts a hub and two targets on this machine, delivers, drifts, recreates and prunes, and then stays up to be played with.',
    ['demo', 'demo --once'],
    () => import('../commands/demo.ts'),
  ).option('--once', 'exit after the tour');
  command(
    'install',
    'put the CRDs, namespace and roles on the hub',
    'Run it again to upgrade.',
    ['install --context hub', 'install --dry-run -o yaml'],
    () => import('../commands/install.ts'),
  )
    .option('--dry-run', 'print the objects and write nothing')
    .addOption(output());
  command(
    'join',
    'register a cluster',
    'Run it again to change one: flags that are left out keep their values.',
    [
      'join prod-eu --eks prod-eu --region eu-west-1 --label env=prod',
      'join lab --from-kubeconfig lab.yaml',
      'join prod-eu --label tier=canary',
    ],
    () => import('../commands/join.ts'),
  )
    .addArgument(clusterName())
    .addOption(
      new Option('--from-kubeconfig <file>', 'store one context of this kubeconfig on the hub').conflicts([
        'eks',
        'hub',
      ]),
    )
    .option('--from-context <name>', 'that context; by default the current one')
    .addOption(new Option('--eks <name>', 'reach this EKS cluster through IAM').conflicts('hub'))
    .option('--region <region>', "the EKS cluster's region")
    .option('--role-arn <arn>', 'a role to assume, for another account')
    .option('--hub', 'the hub itself; makes the functions its cluster-admin')
    .addOption(
      new RepeatableOption('--label <key=value>', 'set a label, or remove it with KEY-', commaSeparated(parseLabel)),
    )
    .addOption(
      new RepeatableOption(
        '--tenant <namespace=user>',
        "let a namespace's Bundles deliver here as this user, or stop them with NAMESPACE-",
        repeated(parseTenant),
      ),
    )
    .addOption(
      new RepeatableOption(
        '--annotation <key=value>',
        'set a value for templates, or remove it with KEY-',
        repeated(parseAnnotation),
      ),
    )
    .option('--state-namespace <name>', 'where the cluster keeps its inventories', parseNamespace)
    .option('--replace', 'let the name stand for another cluster than before')
    .option('--clone', 'admit a copy of a cluster that has joined, at another address');
  declareTenant(command);
  declareImport(command);
  withStackFlags(
    command(
      'run',
      'run the functions on this machine',
      'Prints what they do, and a line with the word "ready" once the hub is watched.',
      ['run', 'run --stack Kubeferry --region eu-west-1'],
      () => import('../commands/run.ts'),
    ),
    "use this deployed stack's queues, not local ones",
  ).option('--webhook-port <port>', 'take webhooks on this port of 127.0.0.1', parsePort);
  withConfirmFlags(
    command(
      'leave',
      'unregister a cluster',
      'Everything that was delivered to it stays, unless --prune.',
      ['leave lab', 'leave lab --prune --dry-run'],
      () => import('../commands/leave.ts'),
    )
      .addArgument(clusterName())
      .option('--prune', 'first remove what was delivered to it, and wait for that')
      .addOption(timeout()),
  );
  withConfirmFlags(
    command(
      'uninstall',
      'remove kubeferry from the hub',
      'Bundles and their history go; every delivered object stays on its cluster.',
      ['uninstall --context hub'],
      () => import('../commands/uninstall.ts'),
    ),
  );
}

function declareDelivery(command: DeclareCommand): void {
  withPushFlags(
    command(
      'push',
      'deliver manifests as a new revision',
      'Flags that are left out keep their values; --cluster, -l and --all-clusters replace the choice of clusters together.',
      [
        'push web -f manifests/ -l env=prod --wait ready',
        'push web -k overlays/prod --bundle bundle.yaml --note "v1.4"',
        'helm template web ./chart | kubeferry push web -f - --cluster lab',
      ],
      () => import('../commands/push.ts'),
    ),
  )
    .option('--dry-run', 'show what would change, and write nothing')
    .addOption(output('with --dry-run, print data'));
  withPushFlags(
    command(
      'diff',
      'show what a push would change on each cluster',
      "Takes push's arguments and writes nothing. With --from or --to it compares two revisions. Exits with 0 for no differences, 1 for some, and 2 for an error.",
      ['diff web -f manifests/', 'diff web -f manifests/ --bundle bundle.yaml --summary', 'diff web --from 7 --to 8'],
      () => import('../commands/diff.ts'),
    ),
  )
    .option('--from <revision>', 'compare this revision; by default the last that completed', parseRevision)
    .option('--to <revision>', 'with this one; by default the one being delivered', parseRevision)
    .addOption(new RepeatableOption('--only <cluster>', "show this cluster's part alone", commaSeparated(parseName)))
    .option('--summary', 'name the objects that change, without their lines')
    .addOption(output());
  command(
    'status',
    'show the fleet, or why one Bundle waits or fails',
    '',
    ['status', 'status web --watch', 'status --cluster prod-eu', 'status --check'],
    () => import('../commands/status.ts'),
  )
    .addArgument(bundleName().argOptional())
    .addOption(new Option('-w, --watch', 'keep it up to date').conflicts('output'))
    .option('-A, --all-namespaces', "show tenants' Bundles too")
    .addOption(new Option('--cluster <name>', 'show one cluster, and why it is not ready').argParser(parseName))
    .addOption(new Option('--check', 'exit with 1 unless all that is shown is Ready').conflicts('watch'))
    .addOption(output());
  withConfirmFlags(
    command(
      'delete',
      'delete a Bundle and prune its objects',
      'Objects that hold data, or that kubeferry did not create, are left and listed.',
      ['delete web --dry-run', 'delete web', 'delete web --orphan'],
      () => import('../commands/delete.ts'),
    )
      .addArgument(bundleName())
      .option('--orphan', 'leave every object on its cluster; also ends a deletion that is stuck')
      .option('--no-wait', 'return once the deletion is ordered')
      .addOption(timeout()),
  );
}

function declareRolloutControl(command: DeclareCommand): void {
  withConfirmFlags(
    withWaitFlags(
      command(
        'rollback',
        'go back to an earlier revision',
        'A revision that once completed skips soaks and approvals. The pin holds until there is new content.',
        ['rollback web --dry-run', 'rollback web --to 7 --wait ready'],
        () => import('../commands/rollback.ts'),
      )
        .addArgument(bundleName())
        .option('--to <revision>', 'by default the last that completed and was not rolled back', parseRevision),
    ),
  );
  withWaitFlags(
    command(
      'promote',
      'pass a gate of a rollout by hand',
      'It passes the gate that holds the rollout now, and excuses what is unhealthy. It holds for one revision.',
      ['promote web', 'promote web --stage canary --revision 8', 'promote web --all --wait applied'],
      () => import('../commands/promote.ts'),
    )
      .addArgument(bundleName())
      .option('--stage <name>', "pass this stage's approval, health check and soak", parseName)
      .addOption(new Option('--all', 'pass every stage; maxUnavailable still holds').conflicts('stage'))
      .addOption(
        new Option('--rotation', 'let a rotation of secret inputs go on; it passes no gate').conflicts([
          'stage',
          'all',
        ]),
      )
      .option('--revision <revision>', 'refuse unless this one is being delivered', parseRevision),
  );
  withWaitFlags(
    command(
      'approve',
      'let a rollout enter a stage, or a large drop be pruned',
      'An approval holds for one revision, or for the objects that wait now.',
      ['approve web --stage prod --revision 8', 'approve web --prune'],
      () => import('../commands/approve.ts'),
    )
      .addArgument(bundleName())
      .option('--stage <name>', 'the stage', parseName)
      .option('--revision <revision>', 'by default the one being delivered', parseRevision)
      .addOption(new Option('--prune', 'approve the large drop that status lists').conflicts(['stage', 'revision'])),
  );
  command(
    'suspend',
    "stop a Bundle's writes",
    'Drift is not repaired until it is resumed. With --all it stops every Bundle on a cluster, later ones too.',
    [
      'suspend web',
      'suspend web --cluster prod-eu',
      'suspend --all --cluster prod-eu --for 4h --reason "etcd upgrade"',
    ],
    () => import('../commands/suspend.ts'),
  )
    .addArgument(bundleName().argOptional())
    .addOption(clusters('on this cluster alone'))
    .option('--all', 'every Bundle of every namespace; needs --cluster')
    .option('--reason <text>', 'why, for status and the history')
    .option('--for <time>', 'end by itself after this long', parseTimeout);
  command(
    'resume',
    'undo a suspend',
    '',
    ['resume web', 'resume web --cluster prod-eu', 'resume --all --cluster prod-eu'],
    () => import('../commands/resume.ts'),
  )
    .addArgument(bundleName().argOptional())
    .addOption(clusters('undo the suspend of this cluster'))
    .option('--all', 'undo a suspend --all');
  withWaitFlags(
    command(
      'sync',
      'run a fresh pass on every cluster',
      '',
      ['sync web --wait applied', 'sync web --force'],
      () => import('../commands/sync.ts'),
    )
      .addArgument(bundleName())
      .option('--force', "also overwrite clusters that are ahead of the hub's history")
      .option('--rerun-hooks', "run the hooks of each cluster's revision again")
      .option('--prune-first', 'prune what this revision drops without waiting until the revision is healthy'),
  );
}

function declareOperations(command: DeclareCommand): void {
  command(
    'health',
    'judge the health of objects in files',
    'Needs no hub and no cluster.',
    ['health -f live.yaml --bundle bundle.yaml', 'kubectl get kafkas -o yaml | kubeferry health -f -'],
    () => import('../commands/health.ts'),
  )
    .addOption(
      new RepeatableOption(
        '-f, --filename <path>',
        'a file, a folder or - for standard input',
        repeated(String),
      ).makeOptionMandatory(),
    )
    .option('--bundle <file>', 'a Bundle, or a bare spec, whose healthChecks to use')
    .addOption(output());
  withStackFlags(
    command(
      'doctor',
      'check the hub, clusters, rights, watcher and queues',
      '',
      ['doctor', 'doctor --stack Kubeferry --region eu-west-1'],
      () => import('../commands/doctor.ts'),
    ),
    'the deployed stack whose queues to check',
  ).addOption(output());
  withStackFlags(
    command(
      'redrive',
      'return dead letters to their queues',
      '',
      ['redrive --stack Kubeferry --dry-run'],
      () => import('../commands/redrive.ts'),
    ),
    'the deployed stack',
  ).option('--dry-run', 'count the dead letters and move none');
  command(
    'notify',
    'send a sample through a Notifier',
    'The notify function sends it. Exits with 1 if the receiver does not take it.',
    ['notify test ops'],
    () => import('../commands/notify.ts'),
  )
    .addArgument(new Argument('<action>', 'what to do').choices(['test']))
    .addArgument(new Argument('<notifier>', "the Notifier's name").argParser(parseName))
    .addOption(timeout().default(60_000, '1m'))
    .addOption(output());
  command(
    'completion',
    'print a shell completion script',
    '',
    ['source <(kubeferry completion bash)', 'completion fish > ~/.config/fish/completions/kubeferry.fish'],
    () => import('../commands/completion.ts'),
  ).addArgument(new Argument('<shell>', 'the shell').choices(['bash', 'zsh', 'fish']));
}

/** Every command, under its heading in the help. */
export const COMMAND_GROUPS = {
  'Set up:': declareSetup,
  'Deliver:': declareDelivery,
  'Look up:': declareQueries,
  'Steer:': declareRolloutControl,
  'Operate:': declareOperations,
};
