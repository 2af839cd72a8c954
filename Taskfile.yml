version: "3"

tasks:
  build:
    desc: Build both programs into bin/
    env: { CGO_ENABLED: "0" }
    cmd: go build -o bin/ ./cmd/fentaris ./cmd/fentaris-edge

  test:
    desc: Run the tests; those that need more than Go skip when it is missing
    cmd: go test ./...

  lint:
    desc: Check types, style and the direction of imports
    cmds:
      - go vet ./...
      - golangci-lint run ./...

  managed:
    desc: Run PostgreSQL and NATS on loopback for managed mode, until interrupted; installs Debian's packages if needed
    cmd: bash examples/managed/services.sh

  bench:
    desc: Measure the figures of docs/performance.md
    cmd: go run ./cmd/internal/bench {{.CLI_ARGS}}

  soak:
    desc: Run the fault test at length, in local and managed mode; FENTARIS_SOAK_SEED chooses other faults
    env: { FENTARIS_SOAK_FAULTS: "600" }
    cmd: go test ./cmd/internal/e2e -run TestCallsStaySafeUnderRandomFaults -count 1 -timeout 45m -v

  release:
    desc: Build archives with checksums for Linux, macOS and Windows into dist/
    env: { GOFLAGS: -trimpath }
    cmd: go run ./cmd/internal/release

  ci:
    desc: Install what the tests need, and run every check
    cmd: bash .ci/run
