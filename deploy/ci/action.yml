name: replaygate
description: Gate a pull request on replays of the agent's production traces.

inputs:
  model:
    description: The candidate's model, as openai:NAME or anthropic:NAME.
    default: ""
  prompt:
    description: The file with the candidate's system prompt.
    default: ""
  tools:
    description: The JSON file with the candidate's tool definitions.
    default: ""
  agent:
    description: MODULE:FUNCTION, for trajectory mode. Install the agent's dependencies in an earlier step.
    default: ""
  base:
    description: The commit whose suite, thresholds and judge decide. Check out with fetch-depth 0.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  advisory:
    description: Report the verdict, but fail only on safety.
    default: "false"
  allow-flag:
    description: Turn the verdict `flag` into a warning.
    default: "false"
  install:
    description: Install the replaygate that came with this action. Say false if your project installs its own.
    default: "true"
  working-directory:
    description: The folder with replaygate.toml.
    default: .
  artifact:
    description: The name of the uploaded report. Leave it empty to upload nothing.
    default: replaygate-report

outputs:
  verdict:
    description: pass, block, flag or inconclusive.
    value: ${{ steps.gate.outputs.verdict }}
  report:
    description: The folder with the reports.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install replaygate
      if: inputs.install == 'true'
      shell: bash
      run: python -m pip install --quiet "$GITHUB_ACTION_PATH/../.."
    - name: Gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MODEL: ${{ inputs.model }}
        PROMPT: ${{ inputs.prompt }}
        TOOLS: ${{ inputs.tools }}
        AGENT: ${{ inputs.agent }}
        BASE: ${{ inputs.base }}
        ADVISORY: ${{ inputs.advisory }}
        ALLOW_FLAG: ${{ inputs.allow-flag }}
      run: bash "$GITHUB_ACTION_PATH/gate.sh"
    - name: Upload the report
      if: ${{ !cancelled() && inputs.artifact != '' && steps.gate.outputs.report != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.gate.outputs.report }}
