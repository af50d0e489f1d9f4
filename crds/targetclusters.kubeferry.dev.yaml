# Generated from lib/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetclusters.kubeferry.dev
spec:
  group: kubeferry.dev
  scope: Cluster
  names:
    kind: TargetCluster
    plural: targetclusters
    singular: targetcluster
    shortNames:
      - tc
    categories:
      - kubeferry
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Reachable
          type: string
          jsonPath: .status.conditions[?(@.type=="Reachable")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Reachable")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Reachable")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A TargetCluster is a cluster that Bundles can be delivered to, and the way to reach it.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              x-kubernetes-validations:
                - rule: "(has(self.eks) ? 1 : 0) + (has(self.hub) ? 1 : 0) + (has(self.kubeconfigSecretRef) ? 1 : 0) == 1"
                  message: set exactly one of eks, hub, kubeconfigSecretRef
              properties:
                eks:
                  description: Reach an EKS cluster through IAM, with no stored secret.
                  type: object
                  required:
                    - name
                    - region
                  properties:
                    name:
                      type: string
                      minLength: 1
                      maxLength: 100
                      description: The EKS cluster's name.
                    region:
                      type: string
                      maxLength: 32
                      pattern: ^[a-z]+(-[a-z]+)+-[0-9]+$
                      description: Its AWS region.
                    roleArn:
                      description: An IAM role to assume, for a cluster in another account.
                      type: string
                      maxLength: 2048
                hub:
                  description: The target is the hub itself.
                  type: boolean
                  enum:
                    - true
                kubeconfigSecretRef:
                  description: A kubeconfig on the hub. It may not run programs or read files.
                  type: object
                  required:
                    - name
                  properties:
                    namespace:
                      description: The Secret's namespace; by default kubeferry.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: The Secret's name.
                    key:
                      description: The key that holds the kubeconfig; by default "value".
                      type: string
                      minLength: 1
                stateNamespace:
                  description: The namespace on the target that holds the inventories; by default kubeferry-state.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                tenants:
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - namespace
                  description: Who may deliver here besides the admin namespace; by default nobody.
                  maxItems: 1000
                  type: array
                  items:
                    type: object
                    required:
                      - namespace
                      - impersonate
                    properties:
                      namespace:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        description: The namespace on the hub whose Bundles may deliver here.
                      impersonate:
                        type: string
                        maxLength: 512
                        pattern: ^[!-~]+$
                        description: The user that their objects are read and written as.
                suspend:
                  description: Stop every Bundle's writes to the cluster.
                  type: boolean
                suspensions:
                  description: The latest suspensions and their ends, oldest first; set by `suspend` and `resume`.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - action
                      - at
                    properties:
                      action:
                        type: string
                        enum:
                          - Suspend
                          - Resume
                        description: What was done.
                      at:
                        type: string
                        maxLength: 64
                        description: When.
                      by:
                        description: Who made it. The hub refuses any name but your own.
                        type: string
                        maxLength: 512
                      clusters:
                        description: The clusters that a Bundle named; by default all.
                        maxItems: 1000
                        type: array
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      reason:
                        description: Why.
                        type: string
                        maxLength: 500
                      until:
                        description: When the suspension ends by itself.
                        type: string
                        maxLength: 64
              description: What is wanted.
            status:
              type: object
              properties:
                conditions:
                  description: Reachable, as the functions see it.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause, for people.
                      observedGeneration:
                        description: The generation that it was judged at.
                        type: integer
                      lastTransitionTime:
                        type: string
                        description: When its status last changed.
              x-kubernetes-map-type: atomic
              description: What was last observed.
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: a name is at most 63 characters
