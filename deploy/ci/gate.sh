#!/usr/bin/env bash
# The body of the composite action. Its inputs arrive as variables, so none is ever read as shell code.
set -euo pipefail

options=()
[[ -z $MODEL ]] || options+=("--model=$MODEL")
[[ -z $PROMPT ]] || options+=("--prompt=$PROMPT")
[[ -z $TOOLS ]] || options+=("--tools=$TOOLS")
[[ -z $AGENT ]] || options+=(--mode=trajectory "--agent=$AGENT")
if [[ ${#options[@]} == 0 ]]; then
    echo "::error::Name the candidate with the input model, prompt, tools or agent; otherwise no change is tested."
    exit 2
fi
[[ -z $BASE ]] || options+=("--base=$BASE")
[[ $ADVISORY != true ]] || options+=(--advisory)

report=$(mktemp -d "$RUNNER_TEMP/replaygate.XXXXXX")
status=0
replaygate gate "${options[@]}" --report "$report" || status=$?

verdict=inconclusive
if [[ -f $report/summary.md ]]; then
    cat "$report/summary.md" >> "$GITHUB_STEP_SUMMARY"
    verdict=$(python -c 'import json, sys; print(json.load(sys.stdin.buffer)["verdict"])' < "$report/report.json")
    echo "report=$report" >> "$GITHUB_OUTPUT"
fi
echo "verdict=$verdict" >> "$GITHUB_OUTPUT"

if [[ $status == 4 && $ALLOW_FLAG == true ]]; then
    echo "::warning::replaygate neither showed nor ruled out a drop. Ship behind a flag, and watch the canary."
    status=0
fi
exit "$status"
