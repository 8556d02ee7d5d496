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
      chapters: [00_why.ipynb, 01_draws.ipynb, 01_priors.ipynb, 01_chains.ipynb, 01_smoothing.ipynb,
                 01_multivariate.ipynb, 19_chain_files.ipynb, 02_joint_priors.ipynb, 03_models.ipynb, 06_simulation.ipynb,
                 07_estimators.ipynb, 08_integration.ipynb, 09_nuisances.ipynb, 10_references.ipynb,
                 11_conditions.ipynb, 12_tallies.ipynb, 13_forecasts.ipynb, 14_plots.ipynb]
    - part: Networks
      chapters: [15_losses.ipynb, 16_spools.ipynb, 17_summaries.ipynb, 18_nuisance_summaries.ipynb,
                 20_mixtures.ipynb, 21_gaussians.ipynb, 22_channels.ipynb, 23_densities.ipynb,
                 24_compression.ipynb, 25_fusion.ipynb, 26_classifiers.ipynb, 27_support.ipynb,
                 28_networks.ipynb, 29_training.ipynb]
    - part: Trust
      chapters: [30_suite.ipynb, 31_coverage.ipynb, 32_comparisons.ipynb, 19_invariants.ipynb, 32_sharpness.ipynb,
                 33_learning_curves.ipynb, 33_verdicts.ipynb, 34_validation.ipynb, 34_nested.ipynb]
    - part: Practice
      chapters: [35_outcomes.ipynb, 36_design.ipynb, 37_baselines.ipynb, 47_interface.ipynb, simulator.qmd]
    - part: 21 cm
      chapters: [50_signal.ipynb, 51_foregrounds.ipynb, 52_experiment.ipynb, 53_paper.ipynb,
                 54_published.ipynb, 55_beyond.ipynb, reproduction.qmd]
    - part: Other examples
      chapters: [60_desi.ipynb, 61_edges.ipynb]
    - part: Machinery
      chapters: [00_checks.ipynb, 03_seeds.ipynb, 04_storage.ipynb, 05_repeats.ipynb, 05_workers.ipynb, 38_tables.ipynb, 39_formats.ipynb, 40_files.ipynb, 41_catalogue.ipynb, 41_inputs.ipynb,
                 42_studies.ipynb, 43_factories.ipynb, 44_report.ipynb, 45_runs.ipynb, 46_downloads.ipynb,
                 48_cli.ipynb]
  appendices: [api.ipynb, study-files.qmd, formats.qmd, limits.qmd, benchmarks.qmd, contributing.qmd, bibliography.qmd]

format:
  html:
    theme: cosmo
    css: book.css
    code-overflow: wrap
    html-math-method: mathml
    number-depth: 1
    toc: true
    toc-depth: 2
    grid:
      body-width: 960px
      sidebar-width: 240px
      margin-width: 180px
