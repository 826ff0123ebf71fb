version: "2"
run:
  build-tags: [kind, crds, shards]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gosec
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        supervisor:
          files: ["**/supervisor/**"]
          deny:
            - {pkg: github.com/syncvisor/syncvisor/apis, desc: the supervisor is for any kind of definition}
            - {pkg: github.com/syncvisor/syncvisor/syncer, desc: the supervisor is for any kind of definition}
        apis:
          files: ["**/apis/**"]
          deny:
            - {pkg: github.com/syncvisor/syncvisor/s, desc: the API imports neither the syncer nor the supervisor}
        kcp:
          files: ["$all", "!**/tenancy/kcp/*.go", "!**/e2e/**"]
          deny:
            - {pkg: github.com/kcp-dev, desc: only tenancy/kcp knows kcp}
        core:
          files: ["**/syncer/internal/**", "!**/internal/command/*.go"]
          deny:
            - {pkg: github.com/syncvisor/syncvisor/syncer$, desc: the core does not import its wiring}
            - {pkg: github.com/syncvisor/syncvisor/syncer/internal/command, desc: the core does not import its wiring}
            - {pkg: github.com/syncvisor/syncvisor/syncer/internal/tenancy/, desc: use the interface in tenancy}
        pure:
          files:
            - "**/internal/{object,failure,record,expr,plan,admission,conditions,feedback,reference,quota}/*.go"
            - "**/internal/{rollout,adoption,impact,copier/merge,primary/decide,primary/draft,related/fate}/*.go"
          deny:
            - {pkg: github.com/syncvisor/syncvisor/syncer/internal/apiserver, desc: decisions make no requests}
            - {pkg: k8s.io/client-go, desc: decisions make no requests}
        # Rules can run for long, so expr, plan and their failures know of cancellation.
        prompt:
          files:
            - "**/internal/{object,record,conditions,feedback,reference,quota,rollout}/*.go"
            - "**/internal/{copier/merge,primary/decide,related/fate}/*.go"
          deny:
            - {pkg: context, desc: decisions do not block}
    gocritic:
      enabled-checks: [initClause]
    lll:
      line-length: 120
      tab-width: 1
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    rules:
      # Tests start programs, read files and draw seeded numbers by design.
      - path: (^e2e/|_test\.go$)
        linters: [gosec]
      # The end-to-end tests hold long manifests, and a marker cannot be wrapped.
      - path: ^e2e/
        linters: [lll]
      - path: ^e2e/
        text: initClause
      - source: "// \\+kubebuilder"
        linters: [lll]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/syncvisor/syncvisor]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
