version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # Errors are sentences for people, which may start with a name or end with a question.
      checks: [all, -ST1005, -QF1008]
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep)$
          msg: decisions take the time as an input
    # Imports go one way: see docs/architecture.md.
    depguard:
      rules:
        engine:
          files: ["${base-path}/engine/**", "!$test"]
          deny:
            - { pkg: github.com/fentaris/fentaris-go/hclspec, desc: engine imports nothing of ours }
            - { pkg: github.com/fentaris/fentaris-go/config, desc: engine imports nothing of ours }
            - { pkg: github.com/fentaris/fentaris-go/gateway, desc: engine imports nothing of ours }
            - { pkg: github.com/fentaris/fentaris-go/edgeagent, desc: engine imports nothing of ours }
        decisions:
          files:
            - ${base-path}/engine/catalog/**
            - ${base-path}/engine/fault/**
            - ${base-path}/engine/meter/**
            - ${base-path}/engine/placement/**
            - ${base-path}/engine/plan/**
            - ${base-path}/engine/policy/**
            - ${base-path}/engine/redact/**
            - "!$test"
          deny:
            - { pkg: os, desc: decisions do no I/O }
            - { pkg: net/http, desc: decisions do no I/O }
        hclspec:
          files: ["${base-path}/hclspec/**", "!$test"]
          deny:
            - { pkg: github.com/fentaris/fentaris-go/config, desc: hclspec imports only engine }
            - { pkg: github.com/fentaris/fentaris-go/gateway, desc: hclspec imports only engine }
            - { pkg: github.com/fentaris/fentaris-go/edgeagent, desc: hclspec imports only engine }
        config:
          files: ["${base-path}/config/**", "!$test"]
          deny:
            - { pkg: github.com/fentaris/fentaris-go/gateway, desc: config imports only hclspec and engine }
            - { pkg: github.com/fentaris/fentaris-go/edgeagent, desc: config imports only hclspec and engine }
        gateway:
          files: ["${base-path}/gateway/**", "!$test"]
          deny:
            - { pkg: github.com/fentaris/fentaris-go/hclspec, desc: gateway imports only config and engine }
            - { pkg: github.com/fentaris/fentaris-go/edgeagent, desc: gateway imports only config and engine }
        edgeagent:
          files: ["${base-path}/edgeagent/**", "!$test"]
          deny:
            - { pkg: github.com/fentaris/fentaris-go/hclspec, desc: edgeagent imports only engine }
            - { pkg: github.com/fentaris/fentaris-go/config, desc: edgeagent imports only engine }
            - { pkg: github.com/fentaris/fentaris-go/gateway, desc: edgeagent imports only engine }
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only the packages that hold decisions must do without a clock.
      - linters: [forbidigo]
        path-except: ^engine/(catalog|fault|meter|placement|plan|policy|redact)/
      # The checker knows the tags of encoding/json, not those of the package that is used here.
      - linters: [staticcheck]
        text: "SA5008: .*`embed`"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
