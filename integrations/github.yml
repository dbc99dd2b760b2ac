# Copy this to .github/workflows/energy.yml.
name: Energy

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  energy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: joulediff
        # Put joulediff's repository and version here, as OWNER/joulediff@v0.1.0.
        uses: ./
        with:
          build: make
          command: ./app input.txt
          fail-above: 5
          comment: true
      - if: ${{ !cancelled() && steps.joulediff.outputs.folder }}
        uses: actions/upload-artifact@v4
        with:
          name: energy
          path: ${{ steps.joulediff.outputs.folder }}
