version: "2"

run:
  build-tags: [e2e]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - durationcheck
  - errorlint
  - exhaustive
  - ginkgolinter
  - gocognit
  - gocritic
  - intrange
  - misspell
  - modernize
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  - usetesting
  - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
      - name: dot-imports
        arguments:
        - allowedPackages: [github.com/onsi/gomega, github.com/onsi/ginkgo/v2]
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega, github.com/onsi/ginkgo/v2]
    # Imports run one way: api, engine, render, revision, plan, controllers, cmd. Engines and topologies build on
    # engine alone, and only cmd and tests name one. Each rule lists what a layer may import of this module.
    depguard:
      rules:
        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: lax
          deny: &module [{pkg: holdfast.dev/holdfast, desc: imports run one way}]
        engine:
          files: ["${base-path}/internal/engine/*.go", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          deny: *module
        topologies:
          files: ["${base-path}/internal/topology/**", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          - holdfast.dev/holdfast/internal/engine$
          deny: *module
        engines:
          files: ["${base-path}/internal/engine/*/**", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          - holdfast.dev/holdfast/internal/engine$
          - holdfast.dev/holdfast/internal/engine/resp
          deny: *module
        render:
          files: ["${base-path}/internal/render/**", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          - holdfast.dev/holdfast/internal/engine$
          deny: *module
        revision:
          files: ["${base-path}/internal/revision/**", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          - holdfast.dev/holdfast/internal/engine$
          - holdfast.dev/holdfast/internal/render
          deny: *module
        plan:
          files: ["${base-path}/internal/plan/**", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          - holdfast.dev/holdfast/internal/engine$
          - holdfast.dev/holdfast/internal/render
          - holdfast.dev/holdfast/internal/revision
          deny: *module
        controllers:
          files: ["${base-path}/controllers/**", "!$test"]
          list-mode: lax
          allow:
          - holdfast.dev/holdfast/api
          - holdfast.dev/holdfast/internal/engine$
          - holdfast.dev/holdfast/internal/render
          - holdfast.dev/holdfast/internal/revision
          - holdfast.dev/holdfast/internal/plan
          deny: *module
        internal:
          files: ["${base-path}/internal/**", "!$test"]
          list-mode: lax
          deny:
          - {pkg: sigs.k8s.io/controller-runtime, desc: only controllers talks to Kubernetes}
          - {pkg: k8s.io/client-go/kubernetes, desc: only controllers talks to Kubernetes}
          - {pkg: k8s.io/client-go/rest, desc: only controllers talks to Kubernetes}
  exclusions:
    presets: [comments, std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [holdfast.dev/holdfast]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
