---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plugingrants.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Cluster
  names: {kind: PluginGrant, plural: plugingrants, singular: plugingrant, categories: [berth]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: From, type: string, jsonPath: .spec.from.namespace}
        - {name: Group, type: string, jsonPath: .spec.group}
        - {name: Sources, type: string, jsonPath: .spec.sources}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What the Plugin of the same name may run and do. It is the platform's.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              required: [from, sources]
              x-kubernetes-validations:
                - rule: "!(has(self.namespaces) && has(self.namespaceSelector))"
                  message: set namespaces or namespaceSelector, not both
              properties:
                from:
                  description: Where the Plugin may stand.
                  type: object
                  required: [namespace]
                  properties:
                    namespace: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                group:
                  description: The host that runs it, by its --group.
                  type: string
                  maxLength: 63
                  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$'
                sources:
                  description: The repositories that the module may come from, and those below them.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items: {type: string, pattern: '^(oci://)?[-a-z0-9.]+(:[0-9]+)?(/[-a-z0-9._]+)*/?$'}
                keys:
                  description: Public keys in PEM. If there are any, one must have signed the module.
                  type: array
                  maxItems: 64
                  items: {type: string, pattern: '^\s*-----BEGIN PUBLIC KEY-----'}
                namespaces:
                  description: The namespaces that it works in. Without this or a selector, all.
                  type: array
                  nullable: true
                  minItems: 1
                  items: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                namespaceSelector:
                  description: The namespaces that it works in, by their labels.
                  type: object
                  nullable: true
                  minProperties: 1
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                serviceAccount:
                  description: Whom its API calls impersonate, as namespace/name.
                  type: string
                  pattern: '^[-a-z0-9]+/[-a-z0-9.]+$'
                limits:
                  type: object
                  properties:
                    memory: {description: Of one call., x-kubernetes-int-or-string: true, pattern: '^[0-9]+(\.[0-9]+)?([KMGT]i|[kMGT]|e[0-9]+)?$'}
                    cache: {description: Of the objects that it watches., x-kubernetes-int-or-string: true, pattern: '^[0-9]+(\.[0-9]+)?([KMGT]i|[kMGT]|e[0-9]+)?$'}
                    cpu: {description: Processor time of one call., type: string, pattern: '^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$'}
                    timeout: {description: Elapsed time of one call., type: string, pattern: '^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$'}
                    writesPerSecond: {type: number, minimum: 0.001, maximum: 1000000}
                handler:
                  type: object
                  properties:
                    public: {description: Callers need no token., type: boolean}
                    serveStale: {description: It answers from stale caches., type: boolean}
                allow:
                  type: object
                  properties:
                    rules:
                      description: What it may watch and write, as in a Role. Without rules, nothing.
                      type: array
                      items:
                        type: object
                        required: [apiGroups, resources, verbs]
                        properties:
                          apiGroups: {type: array, minItems: 1, items: {type: string}}
                          resources: {type: array, minItems: 1, items: {type: string}}
                          verbs: {type: array, minItems: 1, items: {type: string}}
                          resourceNames: {type: array, items: {type: string}}
                    crds:
                      description: The names of the CRDs that the host applies, if the module carries them.
                      type: array
                      items: {type: string}
                    members: {description: It may reach member clusters., type: boolean}
                    webhooks: {description: It may have admission and conversion webhooks., type: boolean}
                    systemWebhooks: {description: Its webhooks may match what the cluster needs in order to start., type: boolean}
                    http:
                      description: The hosts that it may call, each alone or as host and ca.
                      type: array
                      items:
                        # No type stands for "string or object". Each rule holds for the form that it fits.
                        x-kubernetes-preserve-unknown-fields: true
                        minLength: 1
                        required: [host]
                        properties:
                          host: {description: 'A name, *.name, an address or a CIDR, with an optional :port.', type: string, minLength: 1}
                          ca: {description: A PEM file on the host with the authorities to trust., type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plugins.berth.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: berth.dev
  scope: Namespaced
  names: {kind: Plugin, plural: plugins, singular: plugin, categories: [berth]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Failing, type: integer, jsonPath: .status.failingKeys}
        - {name: Module, type: string, jsonPath: .spec.module}
        - {name: Digest, type: string, jsonPath: .status.digest, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A release of a plugin. It runs within the PluginGrant of the same name.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              required: [module]
              properties:
                module:
                  description: oci://HOST/REPOSITORY:TAG, or @sha256:DIGEST. A tag is resolved once for each generation.
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                    - rule: "self.matches('^oci://[-a-z0-9.]+(:[0-9]+)?(/[-a-z0-9._]+)+(:[-A-Za-z0-9._]+|(:[-A-Za-z0-9._]+)?@sha256:[0-9a-f]{64})$')"
                      message: expected oci://HOST/REPOSITORY:TAG, or oci://HOST/REPOSITORY@sha256:DIGEST
                pullSecret:
                  description: A Secret of the type kubernetes.io/dockerconfigjson in this namespace.
                  type: string
                  maxLength: 253
                  pattern: '^[-a-z0-9.]+$'
                config:
                  description: Handed to the plugin.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                configFrom:
                  description: Further keys of the config, from Secrets in this namespace.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: object
                    required: [secretKeyRef]
                    properties:
                      secretKeyRef:
                        type: object
                        required: [name, key]
                        properties:
                          name: {type: string, maxLength: 253, pattern: '^[-a-z0-9.]+$'}
                          key: {type: string, maxLength: 253}
                env:
                  description: Its environment variables.
                  type: object
                  additionalProperties: {type: string}
                envFromConfig:
                  description: Further variables, each with the key of config or configFrom that holds its value.
                  type: object
                  additionalProperties: {type: string}
                workers: {description: Calls at a time for each controller., type: integer, minimum: 1, maximum: 256}
                resync:
                  description: How often every key is called without a change, or 0 for never.
                  x-kubernetes-int-or-string: true
                  pattern: '^(0|([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+)$'
                logLevel: {type: string, enum: [trace, debug, info, warn, error]}
                paused: {description: It stays loaded and only its webhooks are called., type: boolean}
                retire: {description: It adds no new finalizers., type: boolean}
                dryRun: {description: Its writes are server-side dry runs., type: boolean}
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64}
                observedUID: {description: A status that was restored from another object is ignored., type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                state: {description: Of the version that runs on the leader., type: string}
                digest: {description: Of the module that runs., type: string}
                candidate:
                  description: A newer release that does not run.
                  type: object
                  properties:
                    digest: {type: string}
                    error: {type: string}
                    reason: {type: string}
                informers:
                  type: array
                  items:
                    type: object
                    properties:
                      check: {type: string}
                      state: {type: string}
                      reason: {type: string}
                failingKeys: {description: Keys whose last call failed., type: integer}
                firstFailingKeys:
                  description: The first five of those keys.
                  type: array
                  items:
                    type: object
                    properties:
                      controller: {type: string}
                      key: {type: string}
                      lastError: {type: string}
                resolved:
                  description: The manifest that all replicas run for a generation.
                  type: object
                  properties:
                    generation: {type: integer, format: int64}
                    manifestDigest: {type: string}
                lastGood:
                  description: The last generation that was ready. It runs while a newer one is refused.
                  type: object
                  properties:
                    generation: {type: integer, format: int64}
                    manifestDigest: {type: string}
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    trappedKeys: {description: The keys on which it traps., type: array, items: {type: string}}
