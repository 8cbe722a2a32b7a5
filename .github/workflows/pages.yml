# Publishes the leaderboard to GitHub Pages, with the manual under manual/.
# In the repository's settings, under Pages, the source must be "GitHub Actions".
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt --editable ".[docs]"
      - name: Build the leaderboard
        env:
          # With this variable, the page links to the repository and to the manual.
          VEILBENCH_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
        run: |
          mkdir site
          bench leaderboard --published --output site/index.html
      - name: Build the manual
        run: mkdocs build --strict --site-dir site/manual
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
