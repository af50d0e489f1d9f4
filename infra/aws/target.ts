import { CfnOutput, Stack } from 'aws-cdk-lib';
import { CfnAccessEntry } from 'aws-cdk-lib/aws-eks';
import { ArnPrincipal, type IRole, PolicyStatement, Role } from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { checkCluster, checkRoleArn, type EksClusterName } from './props.ts';

export interface KubeferryTargetProps {
  readonly cluster: EksClusterName;
  /** The `role` of the `Kubeferry` that delivers here. */
  readonly trustedRoleArn: string;
  /**
   * Groups that you bind to roles of your own on the cluster.
   * @default none, and the role administers the cluster, since a Bundle may hold any kind
   */
  readonly kubernetesGroups?: readonly string[];
}

/** In a target's account: a role for kubeferry to assume, and its access entry on the cluster. */
export class KubeferryTarget extends Construct {
  /** For `kubeferry join --role-arn`. Its path is /kubeferry/, so that one pattern in `targetRoleArns` covers an account. */
  readonly role: IRole;

  constructor(scope: Construct, id: string, { cluster, trustedRoleArn, kubernetesGroups }: KubeferryTargetProps) {
    super(scope, id);
    checkCluster(this, 'cluster', cluster);
    checkRoleArn('trustedRoleArn', trustedRoleArn);
    if (trustedRoleArn.includes('*')) throw new Error('trustedRoleArn must name one role, with no wildcard');
    const stack = Stack.of(this);
    const role = new Role(this, 'Role', {
      path: '/kubeferry/',
      description: 'kubeferry: delivers to one cluster',
      assumedBy: new ArnPrincipal(trustedRoleArn),
    });
    const clusterArn = stack.formatArn({ service: 'eks', resource: 'cluster', resourceName: cluster.clusterName });
    role.addToPrincipalPolicy(new PolicyStatement({ actions: ['eks:DescribeCluster'], resources: [clusterArn] }));
    const policyArn = `arn:${stack.partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy`;
    new CfnAccessEntry(this, 'Access', {
      clusterName: cluster.clusterName,
      principalArn: role.roleArn,
      ...(kubernetesGroups
        ? { kubernetesGroups: [...kubernetesGroups] }
        : { accessPolicies: [{ policyArn, accessScope: { type: 'cluster' } }] }),
    });
    this.role = role;
    new CfnOutput(this, 'RoleArn', { description: 'kubeferry: the role for join --role-arn', value: role.roleArn });
  }
}
