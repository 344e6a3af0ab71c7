# Written by `make generate` from the types in src/ferrule/resources. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayconfigs.ferrule.dev
spec:
  group: ferrule.dev
  names:
    kind: GatewayConfig
    singular: gatewayconfig
    plural: gatewayconfigs
    categories:
    - ferrule
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Replicas
      type: string
      jsonPath: .spec.proxy.replicas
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
        description: Settings for a GatewayClass or a Gateway, which names it in `parametersRef`.
        type: object
        properties:
          metadata:
            type: object
          spec:
            description: A Gateway's settings win over its class's, but cannot loosen its guards or stop
              its logs.
            type: object
            properties:
              proxy:
                description: How the proxies are deployed. A Gateway's fields win over its class's, one
                  by one.
                type: object
                properties:
                  replicas:
                    description: How many proxies to run. It is written only when it changes, so that
                      it never undoes an autoscaler's number. Without it, a new Gateway starts with two.
                    type: integer
                    minimum: 0
                    maximum: 1000
                  autoscaling:
                    description: A HorizontalPodAutoscaler for the proxies.
                    type: object
                    required:
                    - maxReplicas
                    properties:
                      minReplicas:
                        description: The fewest proxies to run.
                        type: integer
                        minimum: 1
                        maximum: 1000
                        default: 2
                      maxReplicas:
                        description: The most proxies to run.
                        type: integer
                        minimum: 1
                        maximum: 1000
                      targetCPUUtilizationPercentage:
                        description: The average use of CPU to aim for, as a percentage of the container's
                          request.
                        type: integer
                        minimum: 1
                        maximum: 10000
                    x-kubernetes-validations:
                    - rule: self.maxReplicas >= self.minReplicas
                      message: maxReplicas must be at least minReplicas
                  daemonSet:
                    description: Runs one proxy on each node, in place of a Deployment.
                    type: object
                    properties:
                      network:
                        description: With HostPorts, each listener's port on the node leads to the Pod.
                          With Host, the Pod uses the node's network.
                        type: string
                        enum:
                        - Host
                        - HostPorts
                        - Pod
                  resources:
                    description: The proxy container's resources. By default, it requests 100m and 128Mi.
                    type: object
                    properties:
                      requests:
                        description: What the container is guaranteed, by resource.
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          pattern: ^[+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      limits:
                        description: The most that the container may use, by resource.
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          pattern: ^[+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  image:
                    description: The Envoy image, if not the controller's `--proxy-image`.
                    type: string
                    minLength: 1
                    maxLength: 1024
                  drainTime:
                    description: How long a stopping proxy waits for its requests and TCP connections.
                      By default, 5m.
                    type: string
                    maxLength: 28
                    pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                  serviceType:
                    description: By default, LoadBalancer, or ClusterIP for proxies on their nodes' ports.
                      Without a load balancer, the Gateway's addresses are those nodes' IPs, or else the
                      Service's cluster IPs.
                    type: string
                    enum:
                    - ClusterIP
                    - LoadBalancer
                    - NodePort
                  pod:
                    description: Fields of the proxies' Pods, under Kubernetes's own names.
                    type: object
                    properties:
                      labels:
                        description: Labels for the Pods alone.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: string
                          maxLength: 63
                          pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                      annotations:
                        description: Annotations for the Pods alone.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: string
                          maxLength: 4096
                      nodeSelector:
                        description: The labels that a node must have.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: string
                          maxLength: 63
                          pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                      tolerations:
                        description: The taints that a node may have.
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      affinity:
                        description: Unless this has a `podAntiAffinity`, a Gateway's proxies prefer different
                          nodes.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      topologySpreadConstraints:
                        description: By default, a Gateway's proxies are spread over zones where possible.
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      priorityClassName:
                        description: The Pods' PriorityClass.
                        type: string
                        maxLength: 253
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      imagePullSecrets:
                        description: A Secret in the Gateway's namespace, with a registry's credentials.
                        type: array
                        maxItems: 16
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The name of the object referred to.
                              type: string
                              maxLength: 253
                              pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  service:
                    description: Fields of the proxies' Service, under Kubernetes's own names. An edit
                      replaces no Pod.
                    type: object
                    properties:
                      labels:
                        description: Labels for the Service alone.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: string
                          maxLength: 63
                          pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                      annotations:
                        description: Annotations for the Service alone.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: string
                          maxLength: 4096
                      loadBalancerClass:
                        description: Which controller provides the load balancer. Kubernetes refuses to
                          change it later.
                        type: string
                        maxLength: 316
                        pattern: ^(?:(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                      loadBalancerSourceRanges:
                        description: The CIDRs that the load balancer lets in. By default, all.
                        type: array
                        maxItems: 256
                        items:
                          type: string
                          maxLength: 64
                          pattern: ^(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}(?:/(?:3[0-2]|[12]?[0-9]))?|(?:(?:[0-9a-fA-F]{1,4}:){6}(?:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}|(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3})|(?:[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{1,4}){0,6})?::(?:(?:[0-9a-fA-F]{1,4}:){0,6}(?:[0-9a-fA-F]{1,4}|(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}))?)(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$
                      allocateLoadBalancerNodePorts:
                        description: False saves the node ports, if the load balancer sends to Pods directly.
                        type: boolean
                      externalTrafficPolicy:
                        description: By default, Local for a load balancer, which keeps clients' addresses.
                        type: string
                        enum:
                        - Cluster
                        - Local
                      ipFamilyPolicy:
                        description: By default, a new Service has every IP family of the cluster.
                        type: string
                        enum:
                        - PreferDualStack
                        - RequireDualStack
                        - SingleStack
                      ipFamilies:
                        description: The Service's IP families, the primary one first.
                        type: array
                        maxItems: 2
                        items:
                          type: string
                          enum:
                          - IPv4
                          - IPv6
                  patch:
                    description: Strategic merge patches, as `kubectl patch` takes them. A class's come
                      after a Gateway's.
                    type: object
                    properties:
                      workload:
                        description: For the Deployment or the DaemonSet. Its container is named `envoy`.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      service:
                        description: For the Service.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  allowGatewayFields:
                    description: 'On a class: the privileged fields that its Gateways may set. By default,
                      none.'
                    type: array
                    maxItems: 32
                    items:
                      type: string
                      enum:
                      - daemonSet
                      - drainTime
                      - image
                      - patch
                      - pod.affinity
                      - pod.annotations
                      - pod.imagePullSecrets
                      - pod.nodeSelector
                      - pod.priorityClassName
                      - pod.tolerations
                      - pod.topologySpreadConstraints
                      - service.allocateLoadBalancerNodePorts
                      - service.loadBalancerClass
                      - service.loadBalancerSourceRanges
                      - serviceType
                  allowGatewayImage:
                    description: 'On a class: the same as `image` in `allowGatewayFields`.'
                    type: boolean
                x-kubernetes-validations:
                - rule: '[has(self.replicas), has(self.autoscaling), has(self.daemonSet)].filter(given,
                    given).size() < 2'
                  message: give only one of replicas, autoscaling and daemonSet
              require:
                description: What every route must have. A route without it is closed.
                type: object
                properties:
                  backendTLS:
                    description: Verified TLS to every backend.
                    type: boolean
                  auth:
                    description: Auth on every rule.
                    type: boolean
              allow:
                description: Less strict modes, all off by default. In a cluster, a Gateway cannot override
                  its class's `false`.
                type: object
                properties:
                  sharedHosts:
                    description: Ingresses and HTTPProxies may serve a host that belongs to another namespace,
                      without a ReferenceGrant from it.
                    type: boolean
                  unverifiedBackendTLS:
                    description: Where an annotation or an HTTPProxy asks for TLS to a backend and nothing
                      says whom to trust, the hop is encrypted but not verified, as in ingress-nginx and
                      Contour.
                    type: boolean
                  envoyPatches:
                    description: In a cluster, the EnvoyPatches in a Gateway's namespace apply to it.
                      Only a class can allow this.
                    type: boolean
              quotas:
                description: What tenants' objects may cost. In a cluster, a Gateway can only lower its
                  class's quotas.
                type: object
                properties:
                  objectSize:
                    description: The estimated memory of one routing object, with its policies, on all
                      its hostnames and listeners. By default, 64Mi.
                    type: string
                    maxLength: 11
                    pattern: ^(?:[0-9]{1,9}(?:Ki|Mi|Gi|k|M|G)?)$
                  namespaceSize:
                    description: The same for all routing objects of a namespace. The oldest are kept.
                      By default, 4Gi.
                    type: string
                    maxLength: 11
                    pattern: ^(?:[0-9]{1,9}(?:Ki|Mi|Gi|k|M|G)?)$
                  objectMatches:
                    description: The matches of one route, paths of one Ingress, or routes of one HTTPProxy,
                      where includes, services, conditions and header edits count as parts of a route.
                      By default, 1,024.
                    type: integer
                    minimum: 1
                    maximum: 1000000000
                  objectHosts:
                    description: The hosts of one Ingress, with its aliases and those under `tls`. By
                      default, 512.
                    type: integer
                    minimum: 1
                    maximum: 1000000000
                  regexWork:
                    description: The steps that it takes to prepare one object's regular expressions.
                      One like `/api/v[0-9]+/(.*)` takes about 700. By default, 400,000.
                    type: integer
                    minimum: 1
                    maximum: 1000000000
                  rateLimitKeys:
                    description: The clients that one local rate limit policy remembers in each proxy,
                      divided among its limits. The least recently seen are forgotten. By default, 100,000.
                    type: integer
                    minimum: 1
                    maximum: 1000000000
              externalBackends:
                description: In a cluster, the outside hosts that other namespaces may name, like `*.example.com`.
                  None by default.
                type: array
                items:
                  type: string
                  maxLength: 253
                  pattern: ^(?:\*|(?:\*\.)?[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
              tls:
                description: TLS versions, ciphers and curves. A Gateway may narrow what its class sets,
                  not widen it.
                type: object
                properties:
                  frontend:
                    description: For clients, on every listener and host that terminates TLS.
                    type: object
                    properties:
                      minVersion:
                        description: The oldest version of TLS. By default, "1.2".
                        type: string
                        enum:
                        - '1.2'
                        - '1.3'
                      maxVersion:
                        description: The newest version of TLS. By default, "1.3".
                        type: string
                        enum:
                        - '1.2'
                        - '1.3'
                      ciphers:
                        description: The cipher suites of TLS 1.2, the most preferred first. By default,
                          those with ECDHE and either GCM or ChaCha20. The suites of TLS 1.3 are fixed.
                        type: array
                        minItems: 1
                        maxItems: 32
                        items:
                          type: string
                          enum:
                          - AES128-GCM-SHA256
                          - AES128-SHA
                          - AES256-GCM-SHA384
                          - AES256-SHA
                          - ECDHE-ECDSA-AES128-GCM-SHA256
                          - ECDHE-ECDSA-AES128-SHA
                          - ECDHE-ECDSA-AES256-GCM-SHA384
                          - ECDHE-ECDSA-AES256-SHA
                          - ECDHE-ECDSA-CHACHA20-POLY1305
                          - ECDHE-RSA-AES128-GCM-SHA256
                          - ECDHE-RSA-AES128-SHA
                          - ECDHE-RSA-AES256-GCM-SHA384
                          - ECDHE-RSA-AES256-SHA
                          - ECDHE-RSA-CHACHA20-POLY1305
                      curves:
                        description: The groups for key exchange, the most preferred first. By default,
                          X25519, P-256, P-384 and P-521.
                        type: array
                        minItems: 1
                        maxItems: 8
                        items:
                          type: string
                          enum:
                          - P-256
                          - P-384
                          - P-521
                          - X25519
                          - X25519MLKEM768
                    x-kubernetes-validations:
                    - rule: '!has(self.minVersion) || !has(self.maxVersion) || self.minVersion <= self.maxVersion'
                      message: minVersion must not be above maxVersion
                  backend:
                    description: 'For every hop with TLS: to backends, auth servers, collectors and the
                      like.'
                    type: object
                    properties:
                      minVersion:
                        description: The oldest version of TLS. By default, "1.2".
                        type: string
                        enum:
                        - '1.2'
                        - '1.3'
                      maxVersion:
                        description: The newest version of TLS. By default, "1.3".
                        type: string
                        enum:
                        - '1.2'
                        - '1.3'
                      ciphers:
                        description: The cipher suites of TLS 1.2, the most preferred first. By default,
                          those with ECDHE and either GCM or ChaCha20. The suites of TLS 1.3 are fixed.
                        type: array
                        minItems: 1
                        maxItems: 32
                        items:
                          type: string
                          enum:
                          - AES128-GCM-SHA256
                          - AES128-SHA
                          - AES256-GCM-SHA384
                          - AES256-SHA
                          - ECDHE-ECDSA-AES128-GCM-SHA256
                          - ECDHE-ECDSA-AES128-SHA
                          - ECDHE-ECDSA-AES256-GCM-SHA384
                          - ECDHE-ECDSA-AES256-SHA
                          - ECDHE-ECDSA-CHACHA20-POLY1305
                          - ECDHE-RSA-AES128-GCM-SHA256
                          - ECDHE-RSA-AES128-SHA
                          - ECDHE-RSA-AES256-GCM-SHA384
                          - ECDHE-RSA-AES256-SHA
                          - ECDHE-RSA-CHACHA20-POLY1305
                      curves:
                        description: The groups for key exchange, the most preferred first. By default,
                          X25519, P-256, P-384 and P-521.
                        type: array
                        minItems: 1
                        maxItems: 8
                        items:
                          type: string
                          enum:
                          - P-256
                          - P-384
                          - P-521
                          - X25519
                          - X25519MLKEM768
                    x-kubernetes-validations:
                    - rule: '!has(self.minVersion) || !has(self.maxVersion) || self.minVersion <= self.maxVersion'
                      message: minVersion must not be above maxVersion
              http:
                description: How the proxies speak HTTP with clients. A Gateway's fields win over its
                  class's.
                type: object
                properties:
                  timeouts:
                    description: Time limits for clients. `0s` turns one off.
                    type: object
                    properties:
                      requestHeaders:
                        description: How long a client may take to send a request's headers.
                        type: string
                        maxLength: 28
                        pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                      requestReceived:
                        description: How long a client may take to send a whole request. It cuts streaming
                          requests too, so by default there is no limit.
                        type: string
                        maxLength: 28
                        pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                      streamIdle:
                        description: How long a request or a WebSocket may carry no data, where its route
                          sets no limit.
                        type: string
                        maxLength: 28
                        pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                      connectionIdle:
                        description: How long a connection is kept while it has no request.
                        type: string
                        maxLength: 28
                        pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                      maxConnectionDuration:
                        description: The age at which a connection is closed gracefully. By default, there
                          is no limit.
                        type: string
                        maxLength: 28
                        pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                  maxRequestHeaders:
                    description: The most headers that a request may have.
                    type: integer
                    minimum: 32
                    maximum: 65536
                  maxRequestHeadersKiB:
                    description: The largest size of a request's headers, taken together.
                    type: integer
                    minimum: 8
                    maximum: 4096
                  connectionBufferKiB:
                    description: How much a proxy buffers for a TCP connection before it stops reading.
                    type: integer
                    minimum: 16
                    maximum: 65536
                  http2:
                    description: Limits for each HTTP/2 or HTTP/3 connection of a client.
                    type: object
                    properties:
                      maxConcurrentStreams:
                        description: The most requests at once.
                        type: integer
                        minimum: 1
                        maximum: 65536
                      streamWindowKiB:
                        description: How much of one request's body may be in flight or buffered.
                        type: integer
                        minimum: 64
                        maximum: 1048576
                      connectionWindowKiB:
                        description: How much of all its requests' bodies may be in flight.
                        type: integer
                        minimum: 64
                        maximum: 1048576
                  http3:
                    description: Also serves each HTTPS port over QUIC, on the UDP port of the same number.
                    type: object
                    properties:
                      enabled:
                        description: With `false`, a Gateway turns off its class's HTTP/3.
                        type: boolean
                      advertisedPort:
                        description: The UDP port that `Alt-Svc` names, where clients do not reach the
                          listener by its own.
                        type: integer
                        minimum: 1
                        maximum: 65535
                  requestID:
                    description: What becomes of the `X-Request-Id` that a request arrives with. By default,
                      `Replace`. A Gateway cannot keep more than its class says.
                    type: string
                    enum:
                    - Keep
                    - KeepFromTrustedProxies
                    - Replace
              clientAddress:
                description: Which proxies are trusted to report the client's address. By default, none.
                type: object
                properties:
                  trustedProxies:
                    description: Addresses or CIDRs whose X-Forwarded-For header is trusted.
                    type: array
                    maxItems: 256
                    items:
                      type: string
                      maxLength: 64
                      pattern: ^(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}(?:/(?:3[0-2]|[12]?[0-9]))?|(?:(?:[0-9a-fA-F]{1,4}:){6}(?:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}|(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3})|(?:[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{1,4}){0,6})?::(?:(?:[0-9a-fA-F]{1,4}:){0,6}(?:[0-9a-fA-F]{1,4}|(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}))?)(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$
                  proxyProtocol:
                    description: Every TCP connection must start with a PROXY header, of version 1 or
                      2.
                    type: object
                    required:
                    - senders
                    properties:
                      senders:
                        description: The balancers' addresses or CIDRs. Nobody else may connect.
                        type: array
                        maxItems: 256
                        items:
                          type: string
                          maxLength: 64
                          pattern: ^(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}(?:/(?:3[0-2]|[12]?[0-9]))?|(?:(?:[0-9a-fA-F]{1,4}:){6}(?:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}|(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3})|(?:[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{1,4}){0,6})?::(?:(?:[0-9a-fA-F]{1,4}:){0,6}(?:[0-9a-fA-F]{1,4}|(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}))?)(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$
              defaultCertificateRef:
                description: 'On the ingress Gateway: the certificate for hosts that have no usable one,
                  and for unknown names. While it is unusable itself, the fallback certificate stands
                  in.'
                type: object
                required:
                - name
                properties:
                  group:
                    description: The API group of the object referred to. Empty for the core group.
                    type: string
                    maxLength: 253
                    pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  kind:
                    description: The kind of the object referred to.
                    type: string
                    maxLength: 63
                    pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                  name:
                    description: The name of the object referred to.
                    type: string
                    minLength: 1
                    maxLength: 253
                  namespace:
                    description: The namespace of the object referred to. By default, this object's.
                    type: string
                    maxLength: 63
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
              fallbackCertificateRef:
                description: The certificate for clients that send no SNI.
                type: object
                required:
                - name
                properties:
                  group:
                    description: The API group of the object referred to. Empty for the core group.
                    type: string
                    maxLength: 253
                    pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  kind:
                    description: The kind of the object referred to.
                    type: string
                    maxLength: 63
                    pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                  name:
                    description: The name of the object referred to.
                    type: string
                    minLength: 1
                    maxLength: 253
                  namespace:
                    description: The namespace of the object referred to. By default, this object's.
                    type: string
                    maxLength: 63
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
              accessLogs:
                description: 'Where access logs go: by default, to standard output. An empty list logs
                  nothing. A Gateway''s list is added to its class''s.'
                type: array
                maxItems: 8
                items:
                  type: object
                  properties:
                    stdout:
                      description: A line on the proxy's standard output.
                      type: object
                      properties:
                        format:
                          description: The format of each line.
                          type: string
                          enum:
                          - JSON
                          - Text
                    grpc:
                      description: A server that speaks Envoy's access log protocol.
                      type: object
                      required:
                      - backendRef
                      properties:
                        backendRef:
                          description: The server to call.
                          type: object
                          required:
                          - name
                          properties:
                            group:
                              description: The API group of the object referred to. Empty for the core
                                group.
                              type: string
                              maxLength: 253
                              pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                            kind:
                              description: The kind of the object referred to.
                              type: string
                              maxLength: 63
                              pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                            name:
                              description: The name of the object referred to.
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespace:
                              description: The namespace of the object referred to. By default, this object's.
                              type: string
                              maxLength: 63
                              pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                            port:
                              description: A port of the object referred to.
                              type: integer
                              minimum: 1
                              maximum: 65535
                        includeQuery:
                          description: Also sends query strings, which may hold credentials.
                          type: boolean
                    otlp:
                      description: A collector that takes OpenTelemetry logs over gRPC.
                      type: object
                      required:
                      - backendRef
                      properties:
                        backendRef:
                          description: The server to call.
                          type: object
                          required:
                          - name
                          properties:
                            group:
                              description: The API group of the object referred to. Empty for the core
                                group.
                              type: string
                              maxLength: 253
                              pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                            kind:
                              description: The kind of the object referred to.
                              type: string
                              maxLength: 63
                              pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                            name:
                              description: The name of the object referred to.
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespace:
                              description: The namespace of the object referred to. By default, this object's.
                              type: string
                              maxLength: 63
                              pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                            port:
                              description: A port of the object referred to.
                              type: integer
                              minimum: 1
                              maximum: 65535
                    fields:
                      description: The fields of an entry, in place of the default ones. `query` may hold
                        credentials.
                      type: array
                      minItems: 1
                      maxItems: 32
                      items:
                        type: string
                        enum:
                        - attempts
                        - backend
                        - backendMilliseconds
                        - bytesReceived
                        - bytesSent
                        - cause
                        - client
                        - clientSubject
                        - flags
                        - grpcStatus
                        - host
                        - method
                        - milliseconds
                        - path
                        - pod
                        - protocol
                        - query
                        - refusedBy
                        - requestId
                        - route
                        - service
                        - sni
                        - status
                        - time
                        - tlsFailure
                        - tlsVersion
                        - traceId
                    requestHeaders:
                      description: Request headers to add, as the field `request.NAME`. They may hold
                        credentials.
                      type: array
                      maxItems: 32
                      items:
                        type: string
                        maxLength: 256
                        pattern: ^(?:[-_.A-Za-z0-9]+)$
                    responseHeaders:
                      description: Response headers to add, as the field `response.NAME`.
                      type: array
                      maxItems: 32
                      items:
                        type: string
                        maxLength: 256
                        pattern: ^(?:[-_.A-Za-z0-9]+)$
                    statuses:
                      description: Logs only the responses with these statuses, like `404`, or classes,
                        like `5xx`.
                      type: array
                      minItems: 1
                      maxItems: 32
                      items:
                        x-kubernetes-int-or-string: true
                        minimum: 100
                        maximum: 599
                        maxLength: 3
                        pattern: ^(?:[1-5](?:[0-9]{2}|xx))$
                    sampling:
                      description: The first that covers a response's status decides. Other responses
                        are all logged.
                      type: array
                      maxItems: 8
                      items:
                        type: object
                        required:
                        - percent
                        properties:
                          percent:
                            description: The percentage to log.
                            type: number
                            minimum: 0
                            maximum: 100
                          statuses:
                            description: Statuses like `404`, or classes like `2xx`. By default, all.
                            type: array
                            minItems: 1
                            maxItems: 32
                            items:
                              x-kubernetes-int-or-string: true
                              minimum: 100
                              maximum: 599
                              maxLength: 3
                              pattern: ^(?:[1-5](?:[0-9]{2}|xx))$
              metrics:
                description: Which request metrics the proxies keep. A Gateway's settings add to its class's.
                type: object
                properties:
                  requests:
                    description: Counts requests by route, and failed attempts by Pod.
                    type: boolean
                  latency:
                    description: Keeps a histogram of durations beside each count of requests.
                    type: boolean
                  labels:
                    description: What requests are counted by, beside their status class and the guard
                      that refused them.
                    type: array
                    maxItems: 6
                    items:
                      type: string
                      enum:
                      - Backend
                      - Namespace
                      - Pod
                      - Route
                      - Rule
                      - Status
              tracing:
                description: A collector that takes OpenTelemetry traces over gRPC.
                type: object
                required:
                - backendRef
                properties:
                  backendRef:
                    description: The server to call.
                    type: object
                    required:
                    - name
                    properties:
                      group:
                        description: The API group of the object referred to. Empty for the core group.
                        type: string
                        maxLength: 253
                        pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      kind:
                        description: The kind of the object referred to.
                        type: string
                        maxLength: 63
                        pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      name:
                        description: The name of the object referred to.
                        type: string
                        minLength: 1
                        maxLength: 253
                      namespace:
                        description: The namespace of the object referred to. By default, this object's.
                        type: string
                        maxLength: 63
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      port:
                        description: A port of the object referred to.
                        type: integer
                        minimum: 1
                        maximum: 65535
                  percent:
                    description: The percentage of requests without a `traceparent` header to trace.
                    type: number
                    minimum: 0
                    maximum: 100
                  serviceName:
                    description: The spans' `service.name`. By default, the Gateway's name.namespace.
                    type: string
                    maxLength: 4096
                    pattern: ^(?:[!-~]+(?:[\t ][!-~]+)*)$
              rateLimitService:
                description: Counts global limits for all proxies. It speaks Envoy's rate-limit protocol.
                type: object
                required:
                - backendRef
                properties:
                  backendRef:
                    description: The server to call.
                    type: object
                    required:
                    - name
                    properties:
                      group:
                        description: The API group of the object referred to. Empty for the core group.
                        type: string
                        maxLength: 253
                        pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      kind:
                        description: The kind of the object referred to.
                        type: string
                        maxLength: 63
                        pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      name:
                        description: The name of the object referred to.
                        type: string
                        minLength: 1
                        maxLength: 253
                      namespace:
                        description: The namespace of the object referred to. By default, this object's.
                        type: string
                        maxLength: 63
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      port:
                        description: A port of the object referred to.
                        type: integer
                        minimum: 1
                        maximum: 65535
                  domain:
                    description: The domain in each request to the rate limit service.
                    type: string
                    maxLength: 4096
                    pattern: ^(?:[!-~]+(?:[\t ][!-~]+)*)$
                  timeout:
                    description: How long to wait for the rate limit service.
                    type: string
                    maxLength: 28
                    pattern: ^(?:(?:[0-9]{1,5}(?:h|m|s|ms)){1,4})$
                  failOpen:
                    description: Lets requests pass if the server fails, in place of 503. A policy's own
                      `failOpen` wins.
                    type: boolean
              ingressNginx:
                description: 'On the ingress Gateway: reads every Ingress as ingress-nginx''s, with that
                  controller''s settings. If the class has these, the Gateway''s do not apply.'
                type: object
                properties:
                  defaults:
                    description: 'Annotations for each Ingress that lacks them, without `nginx.ingress.kubernetes.io/`.
                      A snippet is added to the Ingress''s own. `enable-global-auth: "false"` opts out
                      of `auth-url`.'
                    type: object
                    maxProperties: 128
                    additionalProperties:
                      type: string
                  sslPassthrough:
                    description: With `false`, the `ssl-passthrough` annotation does nothing, as in a
                      controller that has no `--enable-ssl-passthrough`.
                    type: boolean
                  errorBackendRef:
                    description: The Service that answers for `custom-http-errors` where there is no `default-backend`.
                    type: object
                    required:
                    - name
                    properties:
                      group:
                        description: The API group of the object referred to. Empty for the core group.
                        type: string
                        maxLength: 253
                        pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      kind:
                        description: The kind of the object referred to.
                        type: string
                        maxLength: 63
                        pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      name:
                        description: The name of the object referred to.
                        type: string
                        minLength: 1
                        maxLength: 253
                      namespace:
                        description: The namespace of the object referred to. By default, this object's.
                        type: string
                        maxLength: 63
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      port:
                        description: A port of the object referred to.
                        type: integer
                        minimum: 1
                        maximum: 65535
                  hsts:
                    description: The value of Strict-Transport-Security in Ingresses' responses over HTTPS.
                    type: string
                    maxLength: 4096
                    pattern: ^(?:[!-~]+(?:[\t ][!-~]+)*)$
              contour:
                description: 'On the ingress Gateway: defaults for HTTPProxies, with the meaning that
                  they have in Contour. If the class has these, the Gateway''s do not apply.'
                type: object
                properties:
                  globalExtAuth:
                    description: As an HTTPProxy's `authorization`, for the hosts that name no server,
                      and for Ingresses over plaintext. A host or a route opts out with `authPolicy.disabled`.
                    type: object
                    properties:
                      extensionRef:
                        description: An ExtensionService.
                        type: object
                        properties:
                          apiVersion:
                            description: The only version that is read.
                            type: string
                            minLength: 1
                          namespace:
                            description: By default, this object's own.
                            type: string
                            minLength: 1
                          name:
                            description: The ExtensionService's name.
                            type: string
                            minLength: 1
                      serviceType:
                        description: The protocol that the server speaks.
                        type: string
                        enum:
                        - grpc
                        - http
                      httpSettings:
                        description: For an auth server that speaks HTTP.
                        type: object
                        properties:
                          pathPrefix:
                            description: Goes before the request's path.
                            type: string
                          allowedAuthorizationHeaders:
                            description: The client's headers that the server also gets.
                            type: array
                            items:
                              type: object
                              properties:
                                exact:
                                  description: The whole name.
                                  type: string
                                prefix:
                                  description: The start of the name.
                                  type: string
                                suffix:
                                  description: The end of the name.
                                  type: string
                                contains:
                                  description: A part of the name.
                                  type: string
                                ignoreCase:
                                  description: Has no effect, since names have no case.
                                  type: boolean
                          allowedUpstreamHeaders:
                            description: The server's headers that the backend gets.
                            type: array
                            items:
                              type: object
                              properties:
                                exact:
                                  description: The whole name.
                                  type: string
                                prefix:
                                  description: The start of the name.
                                  type: string
                                suffix:
                                  description: The end of the name.
                                  type: string
                                contains:
                                  description: A part of the name.
                                  type: string
                                ignoreCase:
                                  description: Has no effect, since names have no case.
                                  type: boolean
                      authPolicy:
                        description: The default for routes.
                        type: object
                        properties:
                          disabled:
                            description: Only hosts and routes that opt in are checked.
                            type: boolean
                          context:
                            description: Values that a gRPC auth server gets with each request.
                            type: object
                            additionalProperties:
                              type: string
                      responseTimeout:
                        description: A Go duration. By default the ExtensionService's, or else 200ms.
                        type: string
                      failOpen:
                        description: Lets requests pass if the server fails.
                        type: boolean
                      withRequestBody:
                        description: Sends the request's body to the auth server.
                        type: object
                        properties:
                          maxRequestBytes:
                            description: A longer body gets 413.
                            type: integer
                            minimum: 1
                            maximum: 2147483648
                            exclusiveMaximum: true
                          allowPartialMessage:
                            description: Sends the start of a longer body instead.
                            type: boolean
                          packAsBytes:
                            description: Always uses `raw_body`. Without it, Envoy alters a partial body
                              that is not UTF-8.
                            type: boolean
                  defaultGlobalRateLimitPolicy:
                    description: As an HTTPProxy's `rateLimitPolicy.global`, for the hosts that have none.
                    type: object
                    properties:
                      disabled:
                        description: Sends none.
                        type: boolean
                      descriptors:
                        description: Each is counted on its own.
                        type: array
                        minItems: 1
                        items:
                          type: object
                          required:
                          - entries
                          properties:
                            entries:
                              description: Sent to the rate limit service in this order.
                              type: array
                              minItems: 1
                              items:
                                type: object
                                properties:
                                  genericKey:
                                    description: A constant.
                                    type: object
                                    required:
                                    - value
                                    properties:
                                      value:
                                        description: The entry's value.
                                        type: string
                                        minLength: 1
                                      key:
                                        description: By default, `generic_key`.
                                        type: string
                                  requestHeader:
                                    description: A header's value. A request without it is not counted
                                      by this descriptor.
                                    type: object
                                    required:
                                    - headerName
                                    - descriptorKey
                                    properties:
                                      headerName:
                                        description: The header.
                                        type: string
                                        minLength: 1
                                      descriptorKey:
                                        description: The entry's key.
                                        type: string
                                        minLength: 1
                                  requestHeaderValueMatch:
                                    description: A constant, for the requests that meet some conditions.
                                    type: object
                                    required:
                                    - value
                                    properties:
                                      value:
                                        description: The entry's value.
                                        type: string
                                        minLength: 1
                                      headers:
                                        description: The conditions, which must all hold.
                                        type: array
                                        minItems: 1
                                        items:
                                          type: object
                                          required:
                                          - name
                                          properties:
                                            name:
                                              description: The header's name.
                                              type: string
                                              minLength: 1
                                            present:
                                              description: The request has it.
                                              type: boolean
                                            notpresent:
                                              description: The request lacks it.
                                              type: boolean
                                            contains:
                                              description: Its value has this text.
                                              type: string
                                            notcontains:
                                              description: Its value lacks this text.
                                              type: string
                                            exact:
                                              description: Its value is this.
                                              type: string
                                            notexact:
                                              description: Its value is not this.
                                              type: string
                                            regex:
                                              description: Its whole value matches this.
                                              type: string
                                            ignoreCase:
                                              description: For the tests of text.
                                              type: boolean
                                            treatMissingAsEmpty:
                                              description: For `notcontains` and `notexact`.
                                              type: boolean
                                      expectMatch:
                                        description: With `false`, it is for the requests that do not
                                          meet them.
                                        type: boolean
                                  remoteAddress:
                                    description: The client's IP address.
                                    type: object
                                    properties: {}
                  requestHeadersPolicy:
                    description: Edits the requests to every service. An HTTPProxy's own values win.
                    type: object
                    properties:
                      set:
                        description: Replaces any value that these headers have.
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          - value
                          properties:
                            name:
                              description: The header's name.
                              type: string
                              minLength: 1
                            value:
                              description: Text, with any of Contour's variables.
                              type: string
                              minLength: 1
                      remove:
                        description: Removes these headers.
                        type: array
                        items:
                          type: string
                  responseHeadersPolicy:
                    description: Edits the responses of every service. An HTTPProxy's own values win.
                    type: object
                    properties:
                      set:
                        description: Replaces any value that these headers have.
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          - value
                          properties:
                            name:
                              description: The header's name.
                              type: string
                              minLength: 1
                            value:
                              description: Text, with any of Contour's variables.
                              type: string
                              minLength: 1
                      remove:
                        description: Removes these headers.
                        type: array
                        items:
                          type: string
                  applyHeadersToIngress:
                    description: The two header policies also cover Ingresses.
                    type: boolean
                  disablePermitInsecure:
                    description: Ignores `permitInsecure`, so that a host with TLS redirects all plaintext.
                    type: boolean
                  fallbackForUnknownNames:
                    description: Also gives the fallback certificate to clients whose SNI no host has.
                    type: boolean
                  allowUnverifiedClients:
                    description: An HTTPProxy may set `skipClientCertValidation`. Its backends and auth
                      server then get certificates that nobody has checked.
                    type: boolean
              migrated:
                description: Guards of ingress-nginx or Contour that `ferrule check` should stop reporting.
                  This applies only on a class, or in the ingress Gateway's namespace.
                type: array
                maxItems: 64
                items:
                  type: object
                  required:
                  - namespace
                  - name
                  - keys
                  properties:
                    kind:
                      description: The kind of the object referred to.
                      type: string
                      enum:
                      - ConfigMap
                      - ContourConfiguration
                    namespace:
                      description: The namespace of that object.
                      type: string
                      maxLength: 63
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                    name:
                      description: The name of the object referred to.
                      type: string
                      maxLength: 253
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    keys:
                      description: The keys, as `ferrule check` names them.
                      type: array
                      minItems: 1
                      maxItems: 64
                      items:
                        type: string
                        maxLength: 253
          status:
            description: The status of Ferrule's own kinds in a cluster. `Ready` summarizes all the ancestors.
            type: object
            required:
            - ancestors
            properties:
              ancestors:
                description: The status for each object, such as a Gateway, through which this takes effect.
                type: array
                items:
                  type: object
                  required:
                  - ancestorRef
                  - controllerName
                  - conditions
                  properties:
                    ancestorRef:
                      description: The object that this entry is about, usually a Gateway.
                      type: object
                      required:
                      - name
                      properties:
                        group:
                          description: The API group of the object referred to. Empty for the core group.
                          type: string
                          maxLength: 253
                          pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                          default: gateway.networking.k8s.io
                        kind:
                          description: The kind of the object referred to.
                          type: string
                          maxLength: 63
                          pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                          default: Gateway
                        name:
                          description: The name of the object referred to.
                          type: string
                          minLength: 1
                          maxLength: 253
                        namespace:
                          description: The namespace of the object referred to. By default, this object's.
                          type: string
                          maxLength: 63
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                        sectionName:
                          description: 'One part of the object referred to: a listener, a rule or a named
                            port.'
                          type: string
                          maxLength: 253
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                        port:
                          description: A port of the object referred to.
                          type: integer
                          minimum: 1
                          maximum: 65535
                    controllerName:
                      description: The controller that wrote this entry.
                      type: string
                    conditions:
                      description: Whether this is in force, and if not, why.
                      type: array
                      items:
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        properties:
                          type:
                            description: What the condition is about, such as Accepted.
                            type: string
                          status:
                            description: Whether it holds.
                            type: string
                            enum:
                            - 'False'
                            - 'True'
                            - Unknown
                          reason:
                            description: The cause, in one word.
                            type: string
                          message:
                            description: The cause, and what to do about it.
                            type: string
                            default: ''
                          lastTransitionTime:
                            description: When the status last changed.
                            type: string
                            format: date-time
                          observedGeneration:
                            description: The generation of the object that this condition is about.
                            type: integer
                            format: int64
              conditions:
                description: Whether this is in force, and if not, why.
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  properties:
                    type:
                      description: What the condition is about, such as Accepted.
                      type: string
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, and what to do about it.
                      type: string
                      default: ''
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The generation of the object that this condition is about.
                      type: integer
                      format: int64
