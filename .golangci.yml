version: "2"

run:
  build-tags: [e2e, upgrade, wrappers]
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - lll
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports run one way. Each rule names a layer's packages, and those of the module that they may import: their own
    # layer and the ones below. A job may not import another job. docs/architecture.md has the picture.
    depguard:
      rules:
        data:
          list-mode: lax
          files: ["**/internal/{format,item,scan,store,version,generate,escape,display,input,livetable}/**", "!$test", "!**/*test/*.go"]
          deny: &upward [{pkg: ttlarchive/, desc: a package imports only from its own layer and those below}]
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/scan
            - ttlarchive/internal/escape
            - ttlarchive/internal/store
            - ttlarchive/internal/version
            - ttlarchive/internal/generate
        choosing:
          list-mode: lax
          files: ["**/internal/{query,partiql,settings}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/scan
            - ttlarchive/internal/escape
            - ttlarchive/internal/store
            - ttlarchive/internal/version
            - ttlarchive/internal/generate
            - ttlarchive/internal/query
            - ttlarchive/internal/partiql
            - ttlarchive/internal/settings
        way-in:
          list-mode: lax
          files: ["**/internal/{stream,filter,ingest,sink,pathcheck,metrics}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/scan
            - ttlarchive/internal/escape
            - ttlarchive/internal/store
            - ttlarchive/internal/version
            - ttlarchive/internal/generate
            - ttlarchive/internal/query
            - ttlarchive/internal/partiql
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/pathcheck
            - ttlarchive/internal/metrics
        archive:
          list-mode: lax
          files: ["**/internal/{archive,rule,marker,ledger,rowsort}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/scan
            - ttlarchive/internal/escape
            - ttlarchive/internal/store
            - ttlarchive/internal/version
            - ttlarchive/internal/generate
            - ttlarchive/internal/query
            - ttlarchive/internal/partiql
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/pathcheck
            - ttlarchive/internal/metrics
            - ttlarchive/internal/archive
            - ttlarchive/internal/marker
            - ttlarchive/internal/ledger
            - ttlarchive/internal/rowsort
            - ttlarchive/internal/rule
        engines:
          list-mode: lax
          files: ["**/internal/{catalog,sqlgen,iceberg}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/scan
            - ttlarchive/internal/escape
            - ttlarchive/internal/store
            - ttlarchive/internal/version
            - ttlarchive/internal/generate
            - ttlarchive/internal/query
            - ttlarchive/internal/partiql
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/pathcheck
            - ttlarchive/internal/metrics
            - ttlarchive/internal/archive
            - ttlarchive/internal/marker
            - ttlarchive/internal/ledger
            - ttlarchive/internal/rowsort
            - ttlarchive/internal/rule
            - ttlarchive/internal/catalog
        jobs:
          list-mode: lax
          files: ["**/internal/{compact,erase,verify,audit,replay,restore,importer,check,policy,suggest}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/scan
            - ttlarchive/internal/escape
            - ttlarchive/internal/store
            - ttlarchive/internal/version
            - ttlarchive/internal/generate
            - ttlarchive/internal/query
            - ttlarchive/internal/partiql
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/pathcheck
            - ttlarchive/internal/metrics
            - ttlarchive/internal/archive
            - ttlarchive/internal/marker
            - ttlarchive/internal/ledger
            - ttlarchive/internal/rowsort
            - ttlarchive/internal/rule
            - ttlarchive/internal/catalog
            - ttlarchive/internal/input
            - ttlarchive/internal/livetable
        schedule:
          list-mode: lax
          files: ["**/internal/{maintain,remote,watch}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow: [ttlarchive/internal/]
        unplaced:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!**/internal/{format,item,scan,store,version,generate,escape,display,input,livetable}/**"
            - "!**/internal/{query,partiql,settings}/**"
            - "!**/internal/{stream,filter,ingest,sink,pathcheck,metrics}/**"
            - "!**/internal/{archive,rule,marker,ledger,rowsort}/**"
            - "!**/internal/{catalog,sqlgen,iceberg}/**"
            - "!**/internal/{compact,erase,verify,audit,replay,restore,importer,check,policy,suggest}/**"
            - "!**/internal/{maintain,remote,watch}/**"
          deny: [{pkg: ttlarchive/, desc: give the new package a layer in .golangci.yml and docs/architecture.md}]
        archiver:
          list-mode: lax
          files: ["**/cmd/archiver/**", "!$test"]
          deny:
            - {pkg: github.com/aws/aws-sdk-go-v2/config, desc: it links four more service clients}
            - {pkg: ttlarchive/internal/marker, desc: the function only ever puts objects}
            - {pkg: ttlarchive/internal/archive, desc: the function only ever puts objects}
        without-iceberg:
          list-mode: lax
          files: ["**/cmd/{archiver,catalog}/**", "**/internal/catalog/**", "!$test"]
          deny:
            - {pkg: ttlarchive/internal/iceberg, desc: the archiver and the catalog function do not link Iceberg's library}
            - {pkg: github.com/apache/iceberg-go, desc: the archiver and the catalog function do not link it}
    errcheck:
      # A failed write to a terminal has nowhere to be reported; buffered output reports it on Flush.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^store\.(Store|Versions)\.Delete$', msg: 'rows and records are deleted only in internal/archive/delete.go, behind the rule'}
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
  exclusions:
    warn-unused: false
    rules:
      # Besides the one home of deletes, these delete only what holds nothing of any item.
      - linters: [forbidigo]
        path: '(_test\.go|test/[a-z0-9_]+\.go|^bench/|^internal/(store|iceberg|remote|catalog)/|^internal/archive/(delete|progress)\.go)'
      # A deferred Close is for readers and error paths. Code that writes checks Close itself.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [ttlarchive]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
