# Serves benchmark/leaderboard/ as it is committed; CI checks that it matches the records.
# Once, under Settings > Pages, set the source to "GitHub Actions".
name: Pages

on:
  push:
    branches: [main]
    paths: ["benchmark/leaderboard/**", ".github/workflows/pages.yml"]
  workflow_dispatch:

permissions:
  contents: read
  pages: write
  id-token: write

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  deploy:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/upload-pages-artifact@v3
        with:
          path: benchmark/leaderboard
      - id: deployment
        uses: actions/deploy-pages@v4
