apiVersion: postern.dev/v1alpha1
kind: EgressPolicy
metadata: {name: hostile}
spec:
  credentials: [{name: model, secret: model, env: MODEL_KEY}]
  egress:
    - hosts: [model.test]
      inject: [{credential: model, header: x-api-key}]
      llm: {preamble: true, models: [small]}
    - {hosts: [git.test], git: {fetch: [acme/app]}}
