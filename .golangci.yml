version: "2"
run:
  build-tags: [kind]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    rules:
      # Tests start programs, read files and draw seeded numbers by design.
      - path: (^e2e/|_test\.go$)
        linters: [gosec]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/syncvisor/syncvisor]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
