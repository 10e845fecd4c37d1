"""Other tools' result files, in and out. docs/result-files.md lists them."""
