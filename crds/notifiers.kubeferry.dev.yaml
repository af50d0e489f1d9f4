# Generated from lib/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notifiers.kubeferry.dev
spec:
  group: kubeferry.dev
  scope: Namespaced
  names:
    kind: Notifier
    plural: notifiers
    singular: notifier
    shortNames:
      - ntf
    categories:
      - kubeferry
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Sent
          type: date
          jsonPath: .status.lastSentAt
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
          description: A Notifier sends a message for each change of a Bundle's state.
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
                - rule: "(has(self.slack) ? 1 : 0) + (has(self.webhook) ? 1 : 0) + (has(self.github) ? 1 : 0) + (has(self.eventBridge) ? 1 : 0) == 1"
                  message: set exactly one of slack, webhook, github, eventBridge
              properties:
                bundleSelector:
                  description: "The Bundles to report on, by default all: of this namespace, or from kubeferry of every namespace."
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
                events:
                  description: The changes to report, by default all.
                  minItems: 1
                  maxItems: 16
                  type: array
                  items:
                    type: string
                    enum:
                      - Failed
                      - Halted
                      - Approval
                      - Completed
                      - DriftRepaired
                      - Unreachable
                      - Recovered
                slack:
                  description: Post to a Slack channel.
                  type: object
                  required:
                    - secretRef
                  properties:
                    secretRef:
                      type: object
                      required:
                        - name
                      description: Its key url is an incoming webhook's URL.
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The Secret's name, in this namespace.
                webhook:
                  description: Post CloudEvents.
                  type: object
                  required:
                    - secretRef
                  properties:
                    secretRef:
                      type: object
                      required:
                        - name
                      description: Its key url is where to post. With the key token, requests are signed.
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The Secret's name, in this namespace.
                github:
                  description: Set the status of the commit that a revision came from.
                  type: object
                  required:
                    - secretRef
                  properties:
                    secretRef:
                      type: object
                      required:
                        - name
                      description: Its key token may write commit statuses, and its key url names the repository or the API.
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The Secret's name, in this namespace.
                eventBridge:
                  description: Put events on an EventBridge bus.
                  type: object
                  properties:
                    bus:
                      description: The bus's name or ARN; by default the bus named default.
                      type: string
                      maxLength: 1600
                      pattern: ^(arn:aws[-a-z]*:events:[a-z]+(-[a-z]+)+-[0-9]+:[0-9]{12}:event-bus\/)?[-._A-Za-z0-9]+$
              description: What is wanted.
            status:
              type: object
              required:
                - observedGeneration
              properties:
                observedGeneration:
                  type: integer
                  description: The generation that this status describes; -1 until it has been seen.
                conditions:
                  description: "Ready: False while the receiver fails."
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
                outbox:
                  description: The messages that wait to be sent, the oldest first.
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - at
                      - reason
                      - message
                      - id
                      - namespace
                      - bundle
                    properties:
                      type:
                        type: string
                        description: One of the events, or Test.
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
                      id:
                        type: string
                        description: The same each time that it is sent.
                      namespace:
                        type: string
                        description: The Bundle's namespace.
                      bundle:
                        type: string
                        description: The Bundle.
                lastSentAt:
                  description: When the receiver last took a message.
                  type: string
                dropped:
                  description: "How many messages were given up: refused for good, or pushed out of outbox."
                  type: integer
                refusals:
                  description: How often the receiver has refused the first message of outbox.
                  type: integer
                notBefore:
                  description: The end of the receiver's Retry-After.
                  type: string
                retry:
                  description: The next try that is planned.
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
                since:
                  description: Earlier events are not collected.
                  type: string
                filter:
                  description: The bundleSelector and events that since applies to.
                  type: object
                  properties:
                    bundleSelector:
                      description: "The Bundles to report on, by default all: of this namespace, or from kubeferry of every namespace."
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
                    events:
                      description: The changes to report, by default all.
                      minItems: 1
                      maxItems: 16
                      type: array
                      items:
                        type: string
                        enum:
                          - Failed
                          - Halted
                          - Approval
                          - Completed
                          - DriftRepaired
                          - Unreachable
                          - Recovered
                cursors:
                  description: By Bundle, the time of its last collected event.
                  type: object
                  additionalProperties:
                    type: string
                shared:
                  description: The sharedAs of the last such events that were collected.
                  type: array
                  items:
                    type: string
                reads:
                  description: The Secret and the Tenant that were read, so that a change is seen.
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
                test:
                  description: The result of the last test.
                  type: object
                  required:
                    - id
                  properties:
                    id:
                      type: string
                      description: The value of the annotation kubeferry.dev/test.
                    error:
                      description: Why the sample was not delivered.
                      type: string
              x-kubernetes-map-type: atomic
              description: What was last observed.
              default:
                observedGeneration: -1
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: a name is at most 63 characters
