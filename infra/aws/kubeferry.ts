import { CfnOutput, Names } from 'aws-cdk-lib';
import type { Alarm, Dashboard } from 'aws-cdk-lib/aws-cloudwatch';
import { Connections, type IConnectable, type ISecurityGroup, SecurityGroup } from 'aws-cdk-lib/aws-ec2';
import { CfnAccessEntry } from 'aws-cdk-lib/aws-eks';
import type { IRole } from 'aws-cdk-lib/aws-iam';
import { type ILogGroup, LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { FUNCTIONS_GROUP } from '../../lib/api/names.ts';
import { createAlarms } from './alarms.ts';
import { createDashboard } from './dashboard.ts';
import { createFunctions, type Site } from './functions.ts';
import { checkProps, isSecret, type KubeferryProps } from './props.ts';
import { saveQueries } from './queries.ts';
import { createQueues } from './queues.ts';
import { createRetryRole, createRole } from './roles.ts';
import { scheduleWatchers } from './schedules.ts';

function securityGroupsFor(scope: Construct, { vpc, securityGroups }: KubeferryProps): ISecurityGroup[] | undefined {
  if (!vpc) return undefined;
  if (securityGroups?.length) return [...securityGroups];
  return [new SecurityGroup(scope, 'SecurityGroup', { vpc, description: 'kubeferry: the functions' })];
}

/** The whole pipeline for one hub: queues, functions, schedules, alarms and a dashboard. */
export class Kubeferry extends Construct implements IConnectable {
  /** The one identity that the hub and the targets see. */
  readonly role: IRole;
  /** With `vpc`: the functions' security groups, for a private endpoint to let in. */
  readonly connections: Connections;
  readonly logGroup: ILogGroup;
  readonly alarms: readonly Alarm[];
  readonly dashboard: Dashboard;

  constructor(scope: Construct, id: string, props: KubeferryProps) {
    super(scope, id);
    checkProps(this, props);
    const queues = createQueues(this);
    const logGroup = new LogGroup(this, 'Logs', { retention: props.logRetention ?? RetentionDays.ONE_MONTH });
    const site: Site = {
      service: Names.uniqueResourceName(this, { maxLength: 64, separator: '-' }),
      queues,
      logGroup,
      role: createRole(this, props, queues, logGroup),
      retryRole: createRetryRole(this, queues, logGroup),
      securityGroups: securityGroupsFor(this, props),
    };
    const functions = createFunctions(this, props, site);
    const schedules = scheduleWatchers(this, functions.watchers);
    if (!isSecret(props.hub)) {
      const entry = new CfnAccessEntry(this, 'HubAccess', {
        clusterName: props.hub.clusterName,
        principalArn: site.role.roleArn,
        kubernetesGroups: [FUNCTIONS_GROUP],
      });
      schedules.node.addDependency(entry);
    }
    const alarms = createAlarms(this, props, site.service, queues, functions.render);
    saveQueries(this, site.service, logGroup);

    this.role = site.role;
    this.connections = new Connections({ securityGroups: site.securityGroups });
    this.logGroup = logGroup;
    this.alarms = alarms;
    this.dashboard = createDashboard(this, site, functions, alarms);
    new CfnOutput(this, 'RoleArn', { description: 'kubeferry: the role that clusters see', value: this.role.roleArn });
    new CfnOutput(this, 'DashboardName', {
      description: 'kubeferry: the dashboard',
      value: this.dashboard.dashboardName,
    });
  }
}
