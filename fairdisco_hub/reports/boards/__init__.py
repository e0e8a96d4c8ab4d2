"""The leaderboard: result records in, a static site, a Markdown table and a CSV out."""
