# The fields of an EgressPolicy's spec. The unit test PolicySchema holds them to the agent's loader.
#
# To drop a misspelt `pahts`, or a `paths` that is null, would widen its rule. So templates/_schema.tpl makes
# every level keep both, and turns the same fields into the admission policy that refuses them.
type: object
properties:
  mode: {type: string, description: "Only enforce."}
  parameters:
    type: array
    description: Values that each pod gives as set.NAME, and that rules use as ${NAME}.
    items:
      type: object
      required: [name]
      properties:
        name: {type: string}
        pattern: {type: string, description: "An RE2 expression that the whole value must match."}
        default: {x-kubernetes-int-or-string: true}
  credentials:
    type: array
    description: Secrets that the sandbox uses and never sees.
    items:
      type: object
      required: [name]
      properties:
        name: {type: string}
        secret: {type: string, description: "A key of the volume's nodePublishSecretRef."}
        env: {type: string, description: "A variable that holds a placeholder in the sandbox."}
  deny:
    type: array
    description: What is denied even if an egress rule allows it.
    items:
      type: object
      properties:
        name: {type: string}
        hosts: &hosts
          type: array
          description: Names; *.x.test is one label, and **.x.test one or more.
          minItems: 1
          items: {type: string}
        cidrs: &cidrs
          type: array
          minItems: 1
          items: {type: string}
        ports: &ports
          type: array
          minItems: 1
          items: {x-kubernetes-int-or-string: true}
        http: &http
          type: array
          description: A request must match one entry, in each field that the entry has.
          minItems: 1
          items:
            type: object
            properties:
              methods: {type: array, minItems: 1, items: {type: string}}
              paths: {type: array, minItems: 1, items: {type: string}}
  egress:
    type: array
    description: What the sandbox may reach. The first rule that matches applies.
    items:
      type: object
      properties:
        name: {type: string}
        hosts: *hosts
        cidrs: *cidrs
        ports: *ports
        protocol: {type: string, description: "With hosts: tls (default), http or tcp. With cidrs: tcp or udp."}
        inspect: {type: boolean}
        allowAddresses:
          type: array
          description: Ranges that are not globally reachable, to which the hosts may resolve.
          items: {type: string}
        http: *http
        inject:
          type: array
          description: Credentials to add to each request.
          items:
            type: object
            required: [credential]
            properties:
              credential: {type: string}
              header: {type: string}
              prefix: {type: string}
              basic: {type: string, description: "The user's name; the credential is the password."}
  ingress:
    type: array
    description: The TCP ports that admit connections, the kubelet's probes included.
    items:
      type: object
      required: [ports]
      properties:
        name: {type: string}
        ports: *ports
        cidrs: *cidrs
