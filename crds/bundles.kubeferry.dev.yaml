# Generated from lib/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.kubeferry.dev
spec:
  group: kubeferry.dev
  scope: Namespaced
  names:
    kind: Bundle
    plural: bundles
    singular: bundle
    shortNames:
      - bdl
    categories:
      - kubeferry
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Clusters
          type: integer
          jsonPath: .status.clusters.selected
        - name: Revision
          type: integer
          jsonPath: .status.revision
        - name: Applied
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].status
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A Bundle says what to deliver, to which clusters, and how.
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
              properties:
                sources:
                  description: Where the manifests come from.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: "(has(self.manifests) ? 1 : 0) + (has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) + (has(self.hubObjects) ? 1 : 0) + (has(self.git) ? 1 : 0) + (has(self.oci) ? 1 : 0) + (has(self.chart) ? 1 : 0) + (has(self.archive) ? 1 : 0) == 1"
                        message: set exactly one of manifests, secretRef, configMapRef, hubObjects, git, oci, chart, archive
                      - rule: "!(has(self.helm) || has(self.substitute)) || has(self.git) || has(self.oci) || has(self.chart) || has(self.archive)"
                        message: helm and substitute go with git, oci or chart
                    properties:
                      manifests:
                        description: Kubernetes objects, written inline.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      secretRef:
                        description: A Secret whose keys each hold YAML or JSON. Keys ending in .gz or .br are compressed.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: Its name, in the Bundle's namespace.
                      configMapRef:
                        description: A ConfigMap whose keys each hold YAML or JSON.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: Its name, in the Bundle's namespace.
                      hubObjects:
                        description: Objects on the hub to copy. Copies are create-only by default.
                        type: object
                        required:
                          - apiVersion
                          - kind
                        properties:
                          apiVersion:
                            type: string
                            minLength: 1
                            description: API group and version of the objects to copy.
                          kind:
                            type: string
                            minLength: 1
                            description: Kind of the objects to copy.
                          namespace:
                            description: Where they are on the hub; by default the Bundle's namespace.
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          labelSelector:
                            description: Which of them to copy; by default all.
                            type: object
                            properties:
                              matchLabels:
                                description: Labels that must all be present.
                                type: object
                                additionalProperties:
                                  type: string
                              matchExpressions:
                                description: Requirements that must all hold.
                                maxItems: 32
                                type: array
                                items:
                                  type: object
                                  required:
                                    - key
                                    - operator
                                  x-kubernetes-validations:
                                    - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                      message: In and NotIn need values; Exists and DoesNotExist take none
                                  properties:
                                    key:
                                      type: string
                                      minLength: 1
                                      description: The label.
                                    operator:
                                      type: string
                                      enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      description: How the label is tested.
                                    values:
                                      description: The values for In and NotIn.
                                      type: array
                                      items:
                                        type: string
                          followReferences:
                            description: Also copy the templates that a ClusterClass refers to.
                            type: boolean
                      git:
                        description: A git repository.
                        type: object
                        required:
                          - url
                        x-kubernetes-validations:
                          - rule: "(has(self.branch) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                            message: set at most one of branch, tag, semver
                          - rule: "(has(self.commit) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                            message: set at most one of commit, tag, semver
                        properties:
                          url:
                            type: string
                            maxLength: 2048
                            pattern: ^((https?|ssh):\/\/([^@:/\s]+@)?[^@/\s]+\/\S+|[^@:/\s]+@[^@:/\s]+:\S+)$
                            description: https://, ssh:// or user@host:path, with no password in it.
                          branch:
                            description: The branch to follow; by default the repository's default branch.
                            type: string
                            minLength: 1
                            maxLength: 256
                          tag:
                            description: A tag.
                            type: string
                            minLength: 1
                            maxLength: 256
                          semver:
                            description: A range, such as 1.x. The highest tag in it is followed.
                            type: string
                            minLength: 1
                            maxLength: 256
                          commit:
                            description: A whole commit id. It wins over branch.
                            type: string
                            pattern: ^[0-9a-fA-F]{40}$
                          path:
                            description: The folder or file to read; by default the root. It may hold templates.
                            type: string
                            maxLength: 1024
                          secretRef:
                            description: A Secret with a token, an SSH key and known_hosts, or a GitHub App.
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: Its name, in the Bundle's namespace.
                          insecure:
                            description: Allow plain HTTP. Certificates are checked all the same.
                            type: boolean
                      oci:
                        description: An OCI artifact.
                        type: object
                        required:
                          - url
                        x-kubernetes-validations:
                          - rule: "(has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                            message: set at most one of tag, semver
                          - rule: "(has(self.digest) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                            message: set at most one of digest, semver
                        properties:
                          url:
                            type: string
                            maxLength: 2048
                            pattern: ^oci:\/\/[^@/\s]+\/[^@:\s]+$
                            description: oci://REGISTRY/REPOSITORY, with no tag.
                          tag:
                            description: The tag to follow; by default latest.
                            type: string
                            minLength: 1
                            maxLength: 256
                          semver:
                            description: A range, such as 1.x. The highest tag in it is followed.
                            type: string
                            minLength: 1
                            maxLength: 256
                          digest:
                            description: A manifest's digest. It wins over tag.
                            type: string
                            pattern: ^sha256:[0-9a-f]{64}$
                          path:
                            description: The folder or file to read; by default the root. It may hold templates.
                            type: string
                            maxLength: 1024
                          secretRef:
                            description: A Secret with a user name and password, or a Docker configuration.
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: Its name, in the Bundle's namespace.
                          verify:
                            description: Accept only what cosign has signed with one of these keys.
                            type: object
                            required:
                              - secretRef
                            properties:
                              secretRef:
                                type: object
                                required:
                                  - name
                                description: A Secret whose keys that end in .pub each hold a public key.
                                properties:
                                  name:
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    description: Its name, in the Bundle's namespace.
                          insecure:
                            description: Allow plain HTTP. Certificates are checked all the same.
                            type: boolean
                      chart:
                        description: A chart in a Helm repository.
                        type: object
                        required:
                          - repository
                          - name
                        properties:
                          repository:
                            type: string
                            maxLength: 2048
                            pattern: ^(https?|oci):\/\/[^@/\s]+(\/\S*)?$
                            description: "A Helm repository: https:// or oci://."
                          name:
                            type: string
                            minLength: 1
                            maxLength: 256
                            description: The chart's name.
                          version:
                            description: A version, or a range such as 6.x; by default the latest that is stable.
                            type: string
                            minLength: 1
                            maxLength: 256
                          secretRef:
                            description: A Secret with a user name and password, or a Docker configuration.
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: Its name, in the Bundle's namespace.
                          verify:
                            description: Accept only what cosign has signed with one of these keys.
                            type: object
                            required:
                              - secretRef
                            properties:
                              secretRef:
                                type: object
                                required:
                                  - name
                                description: A Secret whose keys that end in .pub each hold a public key.
                                properties:
                                  name:
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    description: Its name, in the Bundle's namespace.
                          insecure:
                            description: Allow plain HTTP. Certificates are checked all the same.
                            type: boolean
                      archive:
                        description: A chart on the hub; set by `push --chart`.
                        type: object
                        required:
                          - secretNames
                        properties:
                          secretNames:
                            minItems: 1
                            maxItems: 128
                            type: array
                            description: Secrets whose key `blob` holds a .tgz, in slices.
                            items:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          chart:
                            description: The chart's name, for the history.
                            type: string
                            maxLength: 256
                          version:
                            description: The chart's version, for the history.
                            type: string
                            maxLength: 256
                      helm:
                        description: How a chart is rendered for each cluster.
                        type: object
                        properties:
                          releaseName:
                            description: By default the Bundle's name. It may hold templates.
                            type: string
                            minLength: 1
                            maxLength: 256
                          valuesFiles:
                            description: Files inside the chart, in order. Their paths may hold templates.
                            maxItems: 32
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 1024
                          valuesFrom:
                            description: More values, in order. They win over valuesFiles.
                            maxItems: 16
                            type: array
                            items:
                              type: object
                              x-kubernetes-validations:
                                - rule: "(has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) + (has(self.git) ? 1 : 0) + (has(self.oci) ? 1 : 0) == 1"
                                  message: set exactly one of secretRef, configMapRef, git, oci
                              properties:
                                secretRef:
                                  description: A Secret. Its values never appear in status, logs or a diff.
                                  type: object
                                  required:
                                    - name
                                  properties:
                                    name:
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                      description: Its name, in the Bundle's namespace.
                                    key:
                                      description: The key that holds the values; by default values.yaml.
                                      type: string
                                      minLength: 1
                                      maxLength: 253
                                configMapRef:
                                  description: A ConfigMap.
                                  type: object
                                  required:
                                    - name
                                  properties:
                                    name:
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                      description: Its name, in the Bundle's namespace.
                                    key:
                                      description: The key that holds the values; by default values.yaml.
                                      type: string
                                      minLength: 1
                                      maxLength: 253
                                git:
                                  description: A file in a git repository.
                                  type: object
                                  required:
                                    - url
                                  x-kubernetes-validations:
                                    - rule: "(has(self.branch) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                                      message: set at most one of branch, tag, semver
                                    - rule: "(has(self.commit) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                                      message: set at most one of commit, tag, semver
                                  properties:
                                    url:
                                      type: string
                                      maxLength: 2048
                                      pattern: ^((https?|ssh):\/\/([^@:/\s]+@)?[^@/\s]+\/\S+|[^@:/\s]+@[^@:/\s]+:\S+)$
                                      description: https://, ssh:// or user@host:path, with no password in it.
                                    branch:
                                      description: The branch to follow; by default the repository's default branch.
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                    tag:
                                      description: A tag.
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                    semver:
                                      description: A range, such as 1.x. The highest tag in it is followed.
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                    commit:
                                      description: A whole commit id. It wins over branch.
                                      type: string
                                      pattern: ^[0-9a-fA-F]{40}$
                                    path:
                                      description: The folder or file to read; by default the root. It may hold templates.
                                      type: string
                                      maxLength: 1024
                                    secretRef:
                                      description: A Secret with a token, an SSH key and known_hosts, or a GitHub App.
                                      type: object
                                      required:
                                        - name
                                      properties:
                                        name:
                                          type: string
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                          description: Its name, in the Bundle's namespace.
                                    insecure:
                                      description: Allow plain HTTP. Certificates are checked all the same.
                                      type: boolean
                                oci:
                                  description: A file in an OCI artifact.
                                  type: object
                                  required:
                                    - url
                                  x-kubernetes-validations:
                                    - rule: "(has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                                      message: set at most one of tag, semver
                                    - rule: "(has(self.digest) ? 1 : 0) + (has(self.semver) ? 1 : 0) <= 1"
                                      message: set at most one of digest, semver
                                  properties:
                                    url:
                                      type: string
                                      maxLength: 2048
                                      pattern: ^oci:\/\/[^@/\s]+\/[^@:\s]+$
                                      description: oci://REGISTRY/REPOSITORY, with no tag.
                                    tag:
                                      description: The tag to follow; by default latest.
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                    semver:
                                      description: A range, such as 1.x. The highest tag in it is followed.
                                      type: string
                                      minLength: 1
                                      maxLength: 256
                                    digest:
                                      description: A manifest's digest. It wins over tag.
                                      type: string
                                      pattern: ^sha256:[0-9a-f]{64}$
                                    path:
                                      description: The folder or file to read; by default the root. It may hold templates.
                                      type: string
                                      maxLength: 1024
                                    secretRef:
                                      description: A Secret with a user name and password, or a Docker configuration.
                                      type: object
                                      required:
                                        - name
                                      properties:
                                        name:
                                          type: string
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                          description: Its name, in the Bundle's namespace.
                                    verify:
                                      description: Accept only what cosign has signed with one of these keys.
                                      type: object
                                      required:
                                        - secretRef
                                      properties:
                                        secretRef:
                                          type: object
                                          required:
                                            - name
                                          description: A Secret whose keys that end in .pub each hold a public key.
                                          properties:
                                            name:
                                              type: string
                                              maxLength: 253
                                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                              description: Its name, in the Bundle's namespace.
                                    insecure:
                                      description: Allow plain HTTP. Certificates are checked all the same.
                                      type: boolean
                                optional:
                                  description: Go on if the object, key or file does not exist.
                                  type: boolean
                          values:
                            description: Values that win over all others. Templates are filled in before Helm runs.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          crds:
                            description: What becomes of the chart's crds/ folder; by default Create, which like Helm never updates a CRD.
                            type: string
                            enum:
                              - Create
                              - Apply
                              - Skip
                          lookupSecretsIn:
                            description: Namespaces in which lookup may read Secrets, besides the target namespace.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      substitute:
                        description: Variables to fill in, as Flux's postBuild does. Values may hold templates.
                        type: object
                        additionalProperties:
                          type: string
                      decrypt:
                        description: Decrypt the SOPS files of git or oci.
                        type: object
                        x-kubernetes-validations:
                          - rule: has(self.secretRef) || has(self.kms)
                            message: set secretRef or kms
                        properties:
                          secretRef:
                            description: A Secret whose keys that end in .agekey hold age identities.
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: Its name, in the Bundle's namespace.
                          kms:
                            description: Ask AWS KMS, as the role of the pull function.
                            type: boolean
                      interval:
                        description: How often to ask whether a ref has moved; by default 1m, and at least 1s.
                        type: string
                        maxLength: 32
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                inputs:
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                  description: Values for templates.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    x-kubernetes-validations:
                      - rule: "(has(self.configMapRef) ? 1 : 0) + (has(self.secretRef) ? 1 : 0) == 1"
                        message: set exactly one of configMapRef, secretRef
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 63
                        description: Templates read the keys as inputs.NAME.KEY.
                      configMapRef:
                        description: The ConfigMap to read.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: Its name, in the Bundle's namespace.
                      secretRef:
                        description: The Secret to read. Its values never appear in status or logs.
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: Its name, in the Bundle's namespace.
                      track:
                        description: "For a Secret. Latest, the default: a new value reaches each cluster with the revision that it has. Revision: it always makes a revision."
                        type: string
                        enum:
                          - Latest
                          - Revision
                targets:
                  description: The clusters and namespaces to deliver to.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!(has(self.__namespace__) && has(self.namespaceSelector))"
                      message: set namespace or namespaceSelector, not both
                    - rule: "!has(self.createNamespace) || !self.createNamespace || has(self.__namespace__)"
                      message: createNamespace needs namespace
                    - rule: "!has(self.spreadBy) || has(self.count)"
                      message: spreadBy needs count
                  properties:
                    clusterSelector:
                      description: Clusters by label. {} is every cluster; absent is none.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be present.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          maxItems: 32
                          type: array
                          items:
                            type: object
                            required:
                              - key
                              - operator
                            x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                message: In and NotIn need values; Exists and DoesNotExist take none
                            properties:
                              key:
                                type: string
                                minLength: 1
                                description: The label.
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                description: How the label is tested.
                              values:
                                description: The values for In and NotIn.
                                type: array
                                items:
                                  type: string
                    clusterNames:
                      description: Clusters by name, besides those selected.
                      maxItems: 1000
                      type: array
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    count:
                      description: Pick this many of the matching clusters, and keep the choice stable.
                      type: integer
                      minimum: 1
                    spreadBy:
                      description: A cluster label across whose values count is spread.
                      type: string
                      minLength: 1
                    namespace:
                      description: The namespace for manifests that name none; by default "default".
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    createNamespace:
                      description: Create that namespace where it is missing. It is never pruned.
                      type: boolean
                    namespaceSelector:
                      description: Put a copy of each manifest that names no namespace in every matching namespace of the target.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be present.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          maxItems: 32
                          type: array
                          items:
                            type: object
                            required:
                              - key
                              - operator
                            x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                message: In and NotIn need values; Exists and DoesNotExist take none
                            properties:
                              key:
                                type: string
                                minLength: 1
                                description: The label.
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                description: How the label is tested.
                              values:
                                description: The values for In and NotIn.
                                type: array
                                items:
                                  type: string
                    onDeselect:
                      description: What becomes of objects when a cluster or namespace stops matching; by default Orphan.
                      type: string
                      enum:
                        - Orphan
                        - Prune
                overrides:
                  description: Changes to manifests on some clusters, in order.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    required:
                      - target
                    x-kubernetes-validations:
                      - rule: "(has(self.patch) ? 1 : 0) + (has(self.jsonPatch) ? 1 : 0) + (has(self.omit) ? 1 : 0) == 1"
                        message: set exactly one of patch, jsonPatch, omit
                    properties:
                      clusterSelector:
                        description: The clusters that it holds for; by default all.
                        type: object
                        properties:
                          matchLabels:
                            description: Labels that must all be present.
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            description: Requirements that must all hold.
                            maxItems: 32
                            type: array
                            items:
                              type: object
                              required:
                                - key
                                - operator
                              x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                              properties:
                                key:
                                  type: string
                                  minLength: 1
                                  description: The label.
                                operator:
                                  type: string
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  description: How the label is tested.
                                values:
                                  description: The values for In and NotIn.
                                  type: array
                                  items:
                                    type: string
                      clusterNames:
                        description: Clusters by name, besides those selected.
                        maxItems: 1000
                        type: array
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      target:
                        type: object
                        description: "The manifests that it changes: those that match every field given."
                        properties:
                          group:
                            description: API group; "" is the core group.
                            type: string
                          kind:
                            description: Kind.
                            type: string
                          namespace:
                            description: Namespace on the target.
                            type: string
                          name:
                            description: Name.
                            type: string
                      patch:
                        description: Merged into the manifest. Named lists merge by name; null removes a field.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      jsonPatch:
                        description: RFC 6902 operations on the manifest.
                        type: array
                        items:
                          type: object
                          required:
                            - op
                            - path
                          properties:
                            op:
                              type: string
                              enum:
                                - add
                                - remove
                                - replace
                                - move
                                - copy
                                - test
                              description: The operation.
                            path:
                              type: string
                              description: The JSON pointer that it acts on.
                            from:
                              description: The JSON pointer that move and copy read.
                              type: string
                            value:
                              description: The value for add, replace and test.
                              x-kubernetes-preserve-unknown-fields: true
                      omit:
                        description: Leave the manifest out.
                        type: boolean
                        enum:
                          - true
                dependsOn:
                  description: What must be ready on a cluster before any manifest.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: "(has(self.bundle) ? 1 : 0) + (has(self.object) ? 1 : 0) == 1"
                        message: set exactly one of bundle, object
                      - rule: "!has(self.ready) || has(self.object)"
                        message: ready needs object
                    properties:
                      bundle:
                        description: A Bundle of this namespace that must be Ready on the same cluster.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      object:
                        description: An object on the target that must be healthy.
                        type: object
                        required:
                          - apiVersion
                          - kind
                          - name
                        properties:
                          apiVersion:
                            type: string
                            minLength: 1
                            description: The object's API group and version.
                          kind:
                            type: string
                            minLength: 1
                            description: The object's kind.
                          namespace:
                            description: The object's namespace, if its kind has one.
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          name:
                            type: string
                            pattern: ^[^/%]+$
                            description: The object's name.
                      ready:
                        description: CEL over self, the object, to use in place of the object's health.
                        type: string
                        minLength: 1
                        maxLength: 4096
                healthChecks:
                  description: Health rules by kind, in place of the built-in ones.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - kind
                      - healthy
                    properties:
                      group:
                        description: API group of the kind; absent is the core group.
                        type: string
                      kind:
                        type: string
                        minLength: 1
                        description: The kind to judge.
                      healthy:
                        type: string
                        minLength: 1
                        maxLength: 4096
                        description: "CEL over self: true when the object is healthy."
                      failed:
                        description: "CEL over self: true when the object has failed."
                        type: string
                        minLength: 1
                        maxLength: 4096
                mode:
                  description: Report writes nothing to targets and lists the differences; by default Enforce.
                  type: string
                  enum:
                    - Enforce
                    - Report
                policy:
                  description: Defaults for every manifest. A manifest's own annotation wins.
                  type: object
                  properties:
                    update:
                      description: Whether an object that exists is kept up to date.
                      type: string
                      enum:
                        - Apply
                        - CreateOnly
                    recreate:
                      description: Whether an object is deleted and created again when an immutable field changes.
                      type: string
                      enum:
                        - Never
                        - IfImmutable
                    prune:
                      description: Which objects are deleted once no longer wanted.
                      type: string
                      enum:
                        - IfCreated
                        - All
                        - None
                    takeOver:
                      description: Whether an object that someone else made is adopted.
                      type: string
                      enum:
                        - IfNoConflict
                        - Always
                        - Never
                    onBlocked:
                      description: What becomes of an object whose dependency is unmet or whose template fails.
                      type: string
                      enum:
                        - Keep
                        - Withdraw
                    maxPrune:
                      description: How many objects a cluster may lose without approval, as a number or percentage; by default 25%.
                      minimum: 0
                      pattern: ^(100|[1-9]?[0-9])%$
                      x-kubernetes-int-or-string: true
                rollout:
                  description: How a new revision moves through the fleet.
                  type: object
                  properties:
                    maxUnavailable:
                      description: How many clusters may be updating or unavailable at once, as a number or percentage; by default 25%.
                      minimum: 1
                      pattern: ^(100|[1-9][0-9]?)%$
                      x-kubernetes-int-or-string: true
                    stages:
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                        - name
                      description: Groups of clusters that take a new revision in order. Clusters in no stage come last.
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        required:
                          - name
                          - clusterSelector
                        properties:
                          name:
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: The name that approvals and status use.
                          clusterSelector:
                            type: object
                            description: Its clusters. A cluster belongs to the first stage that matches it.
                            properties:
                              matchLabels:
                                description: Labels that must all be present.
                                type: object
                                additionalProperties:
                                  type: string
                              matchExpressions:
                                description: Requirements that must all hold.
                                maxItems: 32
                                type: array
                                items:
                                  type: object
                                  required:
                                    - key
                                    - operator
                                  x-kubernetes-validations:
                                    - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                      message: In and NotIn need values; Exists and DoesNotExist take none
                                  properties:
                                    key:
                                      type: string
                                      minLength: 1
                                      description: The label.
                                    operator:
                                      type: string
                                      enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      description: How the label is tested.
                                    values:
                                      description: The values for In and NotIn.
                                      type: array
                                      items:
                                        type: string
                          soak:
                            description: How long its clusters must stay available before the next stage starts, such as 10m.
                            type: string
                            maxLength: 32
                            pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                          approval:
                            description: Wait for `kubeferry approve` before this stage starts.
                            type: boolean
                          optional:
                            description: Skip the stage while it has no cluster. Otherwise it holds the rollout.
                            type: boolean
                approvals:
                  description: Stages that have been approved; set by `approve`.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - stage
                      - revision
                    properties:
                      stage:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: The stage that may start.
                      revision:
                        type: integer
                        minimum: 1
                        description: The one revision that it may start for.
                      by:
                        description: Who made it. The hub refuses any name but your own.
                        type: string
                        maxLength: 512
                      at:
                        description: When it was made.
                        type: string
                        maxLength: 64
                pruneApprovals:
                  description: Large drops that may be pruned; set by `push --allow-prune` and `approve --prune`.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - revision
                    properties:
                      revision:
                        type: integer
                        minimum: 1
                        description: The Bundle's latest revision before the drop. A later drop is not covered.
                      objects:
                        description: Dropped manifests, each as KIND.GROUP/NAMESPACE/NAME or as a digest of that.
                        maxItems: 10000
                        type: array
                        items:
                          type: string
                          maxLength: 1024
                      drops:
                        description: Drops on single clusters, each by the id that status gives it.
                        maxItems: 10000
                        type: array
                        items:
                          type: string
                          maxLength: 64
                      by:
                        description: Who made it. The hub refuses any name but your own.
                        type: string
                        maxLength: 512
                      at:
                        description: When it was made.
                        type: string
                        maxLength: 64
                promotions:
                  description: Gates that were passed by hand; set by `promote`.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - revision
                      - at
                    properties:
                      revision:
                        type: integer
                        minimum: 1
                        description: The one revision that it holds for.
                      at:
                        type: string
                        maxLength: 64
                        description: When it was made.
                      by:
                        description: Who made it. The hub refuses any name but your own.
                        type: string
                        maxLength: 512
                      enters:
                        description: A stage that starts without its approval.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      passes:
                        description: Stages that count as passed.
                        maxItems: 32
                        type: array
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      clusters:
                        description: Clusters that the rollout no longer waits for.
                        maxItems: 1000
                        type: array
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      excused:
                        description: Objects that need not be healthy.
                        maxItems: 500
                        type: array
                        items:
                          type: object
                          required:
                            - kind
                            - name
                          properties:
                            kind:
                              type: string
                              maxLength: 63
                              description: The object's kind.
                            namespace:
                              description: The object's namespace.
                              type: string
                              maxLength: 63
                            name:
                              type: string
                              maxLength: 1024
                              description: The object's name.
                      rotation:
                        description: Lets a rotation of secret inputs go on.
                        type: object
                        required:
                          - at
                          - clusters
                        properties:
                          at:
                            type: string
                            maxLength: 64
                            description: The last rotation that it holds for.
                          clusters:
                            maxItems: 1000
                            type: array
                            description: Clusters that the rotation no longer waits for.
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                revision:
                  description: Deliver this revision; set by `rollback`, cleared by new content.
                  type: integer
                  minimum: 1
                rollbacks:
                  description: What has been rolled back, oldest first; set with a pin.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - to
                      - from
                      - at
                    properties:
                      to:
                        type: integer
                        minimum: 1
                        description: The revision that was pinned.
                      from:
                        type: integer
                        minimum: 1
                        description: The latest revision then. The revisions after `to`, up to this one, are rolled back.
                      at:
                        type: string
                        maxLength: 64
                        description: When it was made.
                      by:
                        description: Who made it. The hub refuses any name but your own.
                        type: string
                        maxLength: 512
                      contents:
                        description: Digests of content that is not delivered again.
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 64
                suspend:
                  description: Stop all writes to targets.
                  type: boolean
                suspendedClusters:
                  description: Stop all writes to these clusters.
                  maxItems: 1000
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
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
              required:
                - observedGeneration
              properties:
                observedGeneration:
                  type: integer
                  description: The generation that this status describes; -1 until it has been seen.
                revision:
                  description: The revision that this status describes.
                  type: integer
                conditions:
                  description: Applied, Available, Ready and Stalled.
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
                failures:
                  description: Manifests that failed, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                pending:
                  description: Manifests that wait, and for what, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                unhealthy:
                  description: "Objects that are applied but not healthy: up to 20, the degraded first."
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                leftovers:
                  description: Objects that are no longer wanted but still there, and why, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                additions:
                  description: Objects with fields that were added with kubectl and that stay, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                differences:
                  description: In Report mode, what Enforce would create, change, recreate or prune, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                warnings:
                  description: Skipped hooks, overrides that match nothing, and the like.
                  type: array
                  items:
                    type: string
                pruneRequest:
                  description: What to add to the Bundle's pruneApprovals to allow a large drop.
                  type: object
                  required:
                    - revision
                  properties:
                    revision:
                      type: integer
                      minimum: 1
                      description: The Bundle's latest revision before the drop. A later drop is not covered.
                    objects:
                      description: Dropped manifests, each as KIND.GROUP/NAMESPACE/NAME or as a digest of that.
                      maxItems: 10000
                      type: array
                      items:
                        type: string
                        maxLength: 1024
                    drops:
                      description: Drops on single clusters, each by the id that status gives it.
                      maxItems: 10000
                      type: array
                      items:
                        type: string
                        maxLength: 64
                retry:
                  description: The next pass that is planned.
                  type: object
                  required:
                    - token
                    - attempt
                    - dueAt
                  properties:
                    token:
                      type: string
                      description: Only the retry message with this token counts.
                    attempt:
                      type: integer
                      description: How many passes in a row have had to run again.
                    dueAt:
                      type: string
                      description: When the next pass should run.
                lastAppliedRevision:
                  description: The last revision that was applied on every cluster.
                  type: integer
                latestRevision:
                  description: The highest revision in the history.
                  type: integer
                clusters:
                  description: Counts of clusters.
                  type: object
                  required:
                    - selected
                    - updated
                    - applied
                    - available
                    - failed
                    - unreachable
                  properties:
                    selected:
                      type: integer
                      description: Clusters that the Bundle targets.
                    updated:
                      type: integer
                      description: Those that have been given the current revision.
                    applied:
                      type: integer
                      description: Those on which it is applied.
                    available:
                      type: integer
                      description: Those on which it is healthy.
                    failed:
                      type: integer
                      description: Those on which a manifest failed.
                    unreachable:
                      type: integer
                      description: Those that cannot be reached.
                rollout:
                  description: The current revision's way through the fleet.
                  type: object
                  properties:
                    completedRevision:
                      description: The last revision that finished its rollout.
                      type: integer
                    stage:
                      description: The stage that the rollout is in.
                      type: string
                    passed:
                      description: The stages that this revision has passed.
                      type: array
                      items:
                        type: string
                    skipped:
                      description: The stages that it went past because they have no cluster.
                      type: array
                      items:
                        type: string
                    waitsFor:
                      description: What the rollout waits for; absent when it is complete.
                      type: string
                      enum:
                        - Clusters
                        - Soak
                        - Approval
                        - Halted
                        - EmptyStage
                        - Suspended
                    message:
                      description: The same, for people.
                      type: string
                    clusters:
                      description: The first few of the clusters that it waits for.
                      type: array
                      items:
                        type: string
                    soakUntil:
                      description: When the stage's soak ends.
                      type: string
                rotation:
                  description: The way of new values of secret inputs through the fleet.
                  type: object
                  properties:
                    revisions:
                      description: The revisions in use whose Secrets have changed.
                      type: array
                      items:
                        type: object
                        required:
                          - revision
                        properties:
                          revision:
                            type: integer
                            description: The revision.
                          at:
                            description: When it was last given new values.
                            type: string
                          secret:
                            description: The Secret whose value it has refused.
                            type: string
                          refused:
                            description: "Why it keeps a value: the new one does not render, needs a new revision, or is in one that was rolled back."
                            type: string
                            enum:
                              - Render
                              - Revision
                              - RolledBack
                          message:
                            description: The same, for people.
                            type: string
                    waitsFor:
                      description: What the rotation waits for; absent when it has landed.
                      type: string
                      enum:
                        - Clusters
                        - Halted
                        - Suspended
                    message:
                      description: The same, for people.
                      type: string
                    clusters:
                      description: The first few of the clusters that it waits for.
                      type: array
                      items:
                        type: string
                origins:
                  description: What was last pulled from each git, oci and chart source.
                  type: array
                  items:
                    type: object
                    required:
                      - url
                      - state
                    properties:
                      url:
                        type: string
                        description: The repository, artifact or chart.
                      path:
                        description: The path in it.
                        type: string
                      ref:
                        description: The branch, the tag or the chart's version that was last pulled.
                        type: string
                      id:
                        description: Its commit or digest.
                        type: string
                      state:
                        type: string
                        enum:
                          - Pulled
                          - Pulling
                          - Failed
                        description: Whether it has been pulled as the spec now asks.
                reads:
                  description: The sources and inputs that were read, so that a change is seen.
                  type: array
                  items:
                    type: object
                    required:
                      - apiVersion
                      - plural
                      - version
                    properties:
                      apiVersion:
                        type: string
                        description: API group and version.
                      plural:
                        type: string
                        description: The resource.
                      namespace:
                        description: The namespace on the hub.
                        type: string
                      name:
                        description: The one object read, if not a list.
                        type: string
                      labelSelector:
                        description: The objects read from a list.
                        type: object
                        properties:
                          matchLabels:
                            description: Labels that must all be present.
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            description: Requirements that must all hold.
                            maxItems: 32
                            type: array
                            items:
                              type: object
                              required:
                                - key
                                - operator
                              x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                              properties:
                                key:
                                  type: string
                                  minLength: 1
                                  description: The label.
                                operator:
                                  type: string
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  description: How the label is tested.
                                values:
                                  description: The values for In and NotIn.
                                  type: array
                                  items:
                                    type: string
                      version:
                        type: string
                        description: A digest of the versions that were read.
                blankKeys:
                  description: Digests of the keys of sources that hold no manifests.
                  type: array
                  items:
                    type: string
                journal:
                  description: The last changes of state, for Notifiers.
                  type: object
                  properties:
                    events:
                      description: The last 16 changes of state, the oldest first.
                      type: array
                      items:
                        type: object
                        required:
                          - type
                          - at
                          - reason
                          - message
                        properties:
                          type:
                            type: string
                            enum:
                              - Failed
                              - Halted
                              - Approval
                              - Completed
                              - DriftRepaired
                              - Unreachable
                              - Recovered
                            description: What happened.
                          at:
                            type: string
                            description: When it was recorded. No two events of a Bundle have the same time.
                          revision:
                            description: The Bundle's revision.
                            type: integer
                          commits:
                            description: The commits that it is about.
                            type: array
                            items:
                              type: object
                              required:
                                - url
                                - sha
                              properties:
                                url:
                                  type: string
                                  description: The repository.
                                sha:
                                  type: string
                                  description: The commit.
                          reason:
                            type: string
                            description: The cause, for programs.
                          message:
                            type: string
                            description: The cause, for people.
                          command:
                            description: What to run next.
                            type: string
                          clusters:
                            description: The first few of the clusters that it is about.
                            type: array
                            items:
                              type: string
                          labels:
                            description: The Bundle's labels at the time.
                            type: object
                            additionalProperties:
                              type: string
                          follows:
                            description: A Notifier that reports this other event has told of the matter already.
                            type: string
                            enum:
                              - Failed
                              - Halted
                              - Approval
                              - Completed
                              - DriftRepaired
                              - Unreachable
                              - Recovered
                          sharedAs:
                            description: Events of several Bundles with the same value make one message.
                            type: string
                    open:
                      description: The states that have been recorded and have not ended.
                      type: array
                      items:
                        type: object
                        required:
                          - type
                          - key
                        properties:
                          type:
                            type: string
                            enum:
                              - Failed
                              - Halted
                              - Approval
                              - Completed
                              - DriftRepaired
                              - Unreachable
                              - Recovered
                            description: The event that began it.
                          key:
                            type: string
                            description: What tells it from another state of that type.
                          revision:
                            description: The revision that it is about.
                            type: integer
                          at:
                            description: When it began.
                            type: string
                          clusters:
                            description: The clusters that must answer before it can end.
                            type: array
                            items:
                              type: string
                    repairs:
                      description: By cluster, the last repair that has been recorded.
                      type: object
                      additionalProperties:
                        type: string
                observed:
                  description: A digest of the clusters and Deliveries that this status sums up.
                  type: string
              x-kubernetes-map-type: atomic
              description: What was last observed.
              default:
                observedGeneration: -1
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: a name is at most 63 characters
