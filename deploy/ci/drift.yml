# Copy into .github/workflows/, and name your own model and files.
# Set the repository variable REPLAYGATE_SOURCE to replaygate's git URL.
name: replaygate drift

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: replaygate-drift

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          SOURCE: ${{ vars.REPLAYGATE_SOURCE }}
        run: |
          : "${SOURCE:?Set the repository variable REPLAYGATE_SOURCE to the git URL of replaygate}"
          pip install "replaygate[embeddings] @ git+${SOURCE#git+}"
      - name: Restore the history
        uses: actions/cache/restore@v4
        with:
          path: drift/history.json
          key: replaygate-drift-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: replaygate-drift-
      - name: Replay
        # For fresh traffic, also set REPLAYGATE_STORE, its credentials and REPLAYGATE_KEY_FILE.
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          status=0
          replaygate drift --prompt prompt.txt --report drift || status=$?
          cat drift/summary.md >> "$GITHUB_STEP_SUMMARY" || true
          if [ "$status" = 4 ]; then echo "::warning::A shift that was reported earlier goes on."; else exit "$status"; fi
      - name: Keep the history
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: drift/history.json
          key: replaygate-drift-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: replaygate-drift
          path: drift
