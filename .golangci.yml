version: "2"

run:
  build-tags: [e2e, wrappers]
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
    # Imports run one way. Each rule names a layer's rooms, and those that they may import: their own
    # layer and the ones below. A job may not import another job. docs/architecture.md has the picture.
    depguard:
      rules:
        ground:
          list-mode: lax
          files: ["**/internal/{format,item,store,aws,ui}/**", "!$test", "!**/*test/*.go"]
          deny: &upward [{pkg: ttlarchive/, desc: a room imports only from its own layer and those below}]
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
        choosing-rows:
          list-mode: lax
          files: ["**/internal/{query,settings}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
        way-in:
          list-mode: lax
          files: ["**/internal/{stream,filter,ingest,sink}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
        archive:
          list-mode: lax
          files: ["**/internal/archive/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/archive
        running:
          list-mode: lax
          files: ["**/internal/job/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/archive
            - ttlarchive/internal/job
        engines:
          list-mode: lax
          files: ["**/internal/catalog/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/archive
            - ttlarchive/internal/job
            - ttlarchive/internal/catalog
        jobs:
          list-mode: lax
          files: ["**/internal/{compact,erase,verify,load,restore,check,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/archive
            - ttlarchive/internal/job
            - ttlarchive/internal/catalog
            - ttlarchive/internal/compact
            - ttlarchive/internal/erase
            - ttlarchive/internal/verify
            - ttlarchive/internal/load
            - ttlarchive/internal/restore
            - ttlarchive/internal/check
            - ttlarchive/internal/backfill
        services:
          list-mode: lax
          files: ["**/internal/{maintain,stepfn,serve}/**", "!$test", "!**/*test/*.go"]
          deny: *upward
          allow:
            - ttlarchive/internal/format
            - ttlarchive/internal/item
            - ttlarchive/internal/store
            - ttlarchive/internal/aws
            - ttlarchive/internal/ui
            - ttlarchive/internal/query
            - ttlarchive/internal/settings
            - ttlarchive/internal/stream
            - ttlarchive/internal/filter
            - ttlarchive/internal/ingest
            - ttlarchive/internal/sink
            - ttlarchive/internal/archive
            - ttlarchive/internal/job
            - ttlarchive/internal/catalog
            - ttlarchive/internal/compact
            - ttlarchive/internal/erase
            - ttlarchive/internal/verify
            - ttlarchive/internal/load
            - ttlarchive/internal/restore
            - ttlarchive/internal/check
            - ttlarchive/internal/backfill
            - ttlarchive/internal/maintain
            - ttlarchive/internal/stepfn
            - ttlarchive/internal/serve
        job-compact:
          list-mode: lax
          files: ["**/internal/{erase,verify,load,restore,check,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/compact, desc: a job never imports another job}]
        job-erase:
          list-mode: lax
          files: ["**/internal/{compact,verify,load,restore,check,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/erase, desc: a job never imports another job}]
        job-verify:
          list-mode: lax
          files: ["**/internal/{compact,erase,load,restore,check,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/verify, desc: a job never imports another job}]
        job-load:
          list-mode: lax
          files: ["**/internal/{compact,erase,verify,restore,check,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/load, desc: a job never imports another job}]
        job-restore:
          list-mode: lax
          files: ["**/internal/{compact,erase,verify,load,check,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/restore, desc: a job never imports another job}]
        job-check:
          list-mode: lax
          files: ["**/internal/{compact,erase,verify,load,restore,backfill}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/check, desc: a job never imports another job}]
        job-backfill:
          list-mode: lax
          files: ["**/internal/{compact,erase,verify,load,restore,check}/**", "!$test", "!**/*test/*.go"]
          deny: [{pkg: ttlarchive/internal/backfill, desc: a job never imports another job}]
        unplaced:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!**/internal/{format,item,store,aws,ui}/**"
            - "!**/internal/{query,settings}/**"
            - "!**/internal/{stream,filter,ingest,sink}/**"
            - "!**/internal/archive/**"
            - "!**/internal/job/**"
            - "!**/internal/catalog/**"
            - "!**/internal/{compact,erase,verify,load,restore,check,backfill}/**"
            - "!**/internal/{maintain,stepfn,serve}/**"
          deny: [{pkg: ttlarchive/, desc: give the new room a layer in .golangci.yml and docs/architecture.md}]
        archiver:
          list-mode: lax
          files: ["**/cmd/archiver/**", "!$test"]
          deny:
            - {pkg: github.com/aws/aws-sdk-go-v2/config, desc: it links four more service clients}
            - {pkg: ttlarchive/internal/archive, desc: the function only ever puts objects}
        one-json:
          list-mode: lax
          files: ["!$test", "!**/bench/**"]
          deny:
            - {pkg: encoding/json, desc: "use github.com/go-json-experiment/json, or its v1 for the same behaviour"}
        without-iceberg:
          list-mode: lax
          files: ["**/cmd/{archiver,catalog}/**", "**/internal/catalog/*.go", "!$test"]
          deny:
            - {pkg: ttlarchive/internal/catalog/iceberg, desc: the archiver and the catalog function do not link Iceberg's library}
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
        path: '(_test\.go|test/[a-z0-9_]+\.go|internal/(store|stepfn|catalog|archive/state|archive/keyindex)/|internal/archive/(delete|progress)\.go)'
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
