# Validates a pull request, comments its plan, and applies the configuration on merge.
# It belongs in .github/workflows/ at the top of the repository. It needs:
#   the variable FENTARIS_URL        the gateway's address
#   the secret FENTARIS_PLAN_TOKEN   from `fentaris key create ci --role plan`
#   the secret FENTARIS_ADMIN_TOKEN  from `fentaris key create ci --role admin`, kept in an environment named
#                                    "production" that only the main branch may use
# Without a plan token, as in a fork, the plan compares the pull request with its base branch.
name: Fentaris

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  CONFIG_DIR: .
  FENTARIS_VERSION: latest # Pin this to the gateway's version.
  FENTARIS_URL: ${{ vars.FENTARIS_URL }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install "github.com/fentaris/fentaris-go/cmd/fentaris@$FENTARIS_VERSION"
      - name: Validate
        run: |
          fentaris validate "$CONFIG_DIR" --format github
          fentaris fmt "$CONFIG_DIR" --check
      - name: Plan
        env:
          FENTARIS_TOKEN: ${{ secrets.FENTARIS_PLAN_TOKEN }}
        run: |
          if [ -n "$FENTARIS_TOKEN" ]; then
            fentaris plan "$CONFIG_DIR" --markdown > "$RUNNER_TEMP/plan.md"
          else
            fentaris plan "$CONFIG_DIR" --markdown --base-ref "origin/$GITHUB_BASE_REF" > "$RUNNER_TEMP/plan.md"
          fi
          cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none

  apply:
    if: github.event_name == 'push' && vars.FENTARIS_URL != ''
    runs-on: ubuntu-latest
    environment: production
    concurrency: fentaris-apply
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install "github.com/fentaris/fentaris-go/cmd/fentaris@$FENTARIS_VERSION"
      - name: Apply
        env:
          FENTARIS_TOKEN: ${{ secrets.FENTARIS_ADMIN_TOKEN }}
        run: fentaris apply "$CONFIG_DIR" --yes -m "$(git log -1 --format=%s)"
