# Generated from lib/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.kubeferry.dev
spec:
  group: kubeferry.dev
  scope: Cluster
  names:
    kind: Tenant
    plural: tenants
    singular: tenant
    shortNames:
      - tnt
    categories:
      - kubeferry
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: URLs
          type: string
          jsonPath: .spec.allowedUrls
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A Tenant lists what may be reached on behalf of the namespace of the same name.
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
                allowedUrls:
                  description: URL prefixes that its Bundles may fetch from and its Notifiers may call, redirects included.
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 2048
                    pattern: ^(https?|ssh|oci):\/\/([^@:/\s]+@)?[^@/\s?#*]+(\/[^\s?#*]*)?$
                allowedEventBuses:
                  description: The EventBridge buses that its Notifiers may name, spelled as they spell them.
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 1600
                allowedKmsKeys:
                  description: ARNs of the KMS keys that its SOPS files may name.
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 2048
                    pattern: "^arn:"
              description: What is wanted.
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: a name is at most 63 characters
