project:
  type: book
  output-dir: _book
metadata-files: [../_quarto.yml]
