# Paths are relative to nbs/.
book:
  title: bayesfc
  subtitle: Fully Bayesian forecasts with evidence networks
  search: true
  page-navigation: true
  sidebar:
    collapse-level: 1
  chapters:
    - index.qmd
    - part: Forecasts
      chapters: [00_why.ipynb, 01_priors.ipynb, 02_models.ipynb, 05_simulation.ipynb, 06_estimators.ipynb,
                 07_integration.ipynb, 08_nuisances.ipynb, 09_references.ipynb, 10_conditions.ipynb,
                 11_tallies.ipynb, 12_forecasts.ipynb, 13_plots.ipynb]
    - part: Networks
      chapters: [20_losses.ipynb, 21_spools.ipynb, 22_summaries.ipynb, 23_mixtures.ipynb, 24_channels.ipynb,
                 25_densities.ipynb, 26_classifiers.ipynb, 27_support.ipynb, 28_networks.ipynb,
                 29_training.ipynb]
    - part: Trust
      chapters: [30_suite.ipynb, 31_coverage.ipynb, 32_comparisons.ipynb, 33_validation.ipynb, 34_nested.ipynb]
    - part: Practice
      chapters: [35_outcomes.ipynb, 36_design.ipynb, 37_baselines.ipynb, 47_interface.ipynb, simulator.qmd]
    - part: 21 cm
      chapters: [50_signal.ipynb, 51_foregrounds.ipynb, 52_experiment.ipynb, 53_paper.ipynb,
                 54_published.ipynb, 55_beyond.ipynb, reproduction.qmd]
    - part: Other examples
      chapters: [60_desi.ipynb, 61_edges.ipynb]
    - part: Machinery
      chapters: [03_storage.ipynb, 04_workers.ipynb, 39_tables.ipynb, 40_files.ipynb, 41_catalogue.ipynb,
                 42_studies.ipynb, 43_factories.ipynb, 44_report.ipynb, 45_runs.ipynb, 46_downloads.ipynb,
                 48_cli.ipynb]
  appendices: [api.ipynb, study-files.qmd, formats.qmd, limits.qmd, benchmarks.qmd, contributing.qmd, bibliography.qmd]

format:
  html:
    theme: cosmo
    css: book.css
    html-math-method: mathml
    number-depth: 1
    toc: true
    toc-depth: 2
    grid:
      body-width: 960px
